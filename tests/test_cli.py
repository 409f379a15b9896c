"""The commands, as a user types them."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from exact import assert_within, box, box_log_z, outside, unit_gaussian

import bayestherm as bt
from bayestherm.cli import main
from bayestherm.pipeline import existing, topics, writing
from bayestherm.pipeline.topics import Study, evidence
from bayestherm.run.record import Support

PLUGIN = """
import os
import numpy as np

calls = 0

def log_l(theta):
    global calls
    calls += len(theta)
    if calls > int(os.environ.get("STOP_AFTER", 10**9)):
        raise KeyboardInterrupt
    return -0.5 * np.sum(theta**2, axis=1)

def hole(theta):
    return np.where(theta[:, 0] > 0, np.nan, 0)

def fails(theta):
    return {}["key"]

def correlated(theta):
    x, y = theta.T
    return -(x**2 + 1.8 * x * y + y**2) / 0.38 - np.log(2 * np.pi * np.sqrt(0.19))
"""
BOX = '{ prior = "uniform", low = -10, high = 10 }'


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugin.py").write_text(PLUGIN)
    pipeline()


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(writing, "write_figures", lambda *_: {})


def pipeline(function="log_l", parameters=f'"<b>&" = {BOX}', head=""):
    text = f'{head}\n[likelihood]\nname = "plugin.py:{function}"\nvectorized = true\n[parameters]\n{parameters}'
    Path("p.toml").write_text(text)


def command(line, code=0):
    result = CliRunner().invoke(main, line.split() if isinstance(line, str) else line)
    assert result.exit_code == code, result.output
    assert "Traceback" not in result.output
    return result.output


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def log_z(folder="out", engine="adaptive"):
    return bt.Estimate.quoted(**summary(folder)["engines"][engine]["log_z"])


def test_help_imports_nothing_heavy():
    check = "import sys, bayestherm.cli; sys.exit('numpy' in sys.modules or 'pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
    assert all(name in command("--help") for name in ("run", "new", "list", "analyse"))


def test_list():
    listing = command("list")
    assert all(name in listing for name in ("union21", "dark_energy", "line", "desi_dr2"))


def test_new_writes_a_working_pipeline_and_overwrites_nothing(no_figures):
    command("new mine")
    assert "already exists" in command("new mine", 1)
    command("run mine/line.toml --out out")
    x, y, _ = np.loadtxt("mine/line.csv", delimiter=",", skiprows=1, unpack=True)
    found, line = summary()["parameters"], np.polynomial.Polynomial.fit(x, y, 1)
    assert abs(found["y_at_5"]["mean"]["value"] - line(5)) < 0.5 * found["y_at_5"]["sd"]["value"]
    assert summary()["about"]["warnings"] == [] and len(summary()["learning"]["most_influential"]) == 5


def test_an_improper_prior_and_a_hostile_name():
    pipeline(parameters='"<b>&" = { prior = "improper" }\nfixed = 0')
    assert "improper" in command("run p --out out")
    assert_within(log_z(), np.log(2 * np.pi) / 2, 0.02)
    assert summary()["engines"]["adaptive"]["kl"] == {"value": None, "error": None}
    assert summary()["about"]["warnings"] == []
    assert "<b>" not in Path("out/report.html").read_text(encoding="utf-8")


def test_all_parameters_fixed():
    pipeline(parameters="a = 1\nb = 2")
    assert command("run p --out out --quiet") == ""
    assert log_z().value == pytest.approx(-2.5)


def test_a_run_without_a_result_says_so():
    pipeline(head="max_calls = 5")
    assert "No result from adaptive" in command("run p --out out", 1)
    assert summary()["engines"]["adaptive"]["log_z"]["value"] is None


def test_a_failed_run_with_nothing_to_continue_leaves_no_folder(monkeypatch):
    def refuse(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayestherm.evaluation.journal.Journal.begin", refuse)
    command("run p --out out", 128 + signal.SIGINT)
    assert not Path("out").exists()


@pytest.mark.parametrize(("head", "words"), [("", "Fisher matrix is slow"), ("covolume = true", "KeyError")])
def test_a_slow_or_failing_fisher_matrix_costs_no_result(no_figures, monkeypatch, head, words):
    Path("plugin.py").write_text(f"{PLUGIN}\nlog_l.fisher = fails")
    monkeypatch.setattr(bt.Run, "covolume_by_default", False)
    monkeypatch.setattr(bt.Run, "covolume_within", lambda *_: False)
    pipeline(head=head)
    assert words in command("run p --out out")
    assert_within(bt.load("out/adaptive.h5").at().log_z, box_log_z(1), 0.01)


def test_the_same_command_continues_and_workers_change_nothing(no_figures, monkeypatch):
    command("run p --out whole --seed 5")
    assert_within(log_z("whole"), box_log_z(1), 0.01)
    calls = summary("whole")["engines"]["adaptive"]["calls"]
    monkeypatch.setenv("STOP_AFTER", str(calls - 1))
    assert "same command continues" in command("run p --out out --seed 5", 128 + signal.SIGINT)
    assert "--restart" in command("run p --out out --seed 6", 1)
    command("run p --out out --seed 5")  # from scratch it would be stopped again
    monkeypatch.delenv("STOP_AFTER")
    command("run p --out shared --seed 5 --workers 2")
    assert summary()["engines"] == summary("whole")["engines"] == summary("shared")["engines"]


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        ("log_l", "run unoin21", "Did you mean 'union21'"),
        ("log_l", "run p --engine emcy", "Did you mean 'emcee'"),
        ("log_l", "analyse nowhere", "nowhere"),
        ("log_l", "analyse x.h5 --model dark_energy", "does not define one model"),
        ("hole", "run p", "NaN at <b>& = "),
        ("fails", "run p", "KeyError('key') at <b>& = "),
    ],
)
def test_an_error_is_one_line(function, line, message):
    pipeline(function)
    (error,) = command(f"{line} --quiet", 1).splitlines()
    assert error.startswith("Error: ") and message in error
    assert not list(Path().glob("results/*"))


def test_analyse_repeats_a_run_and_exports_it(no_figures):
    command("run p --out first")
    command("analyse first/adaptive.h5 --out out --export csv")
    assert log_z().value == pytest.approx(log_z("first").value)
    weight, *_, x = np.loadtxt("out/posterior.csv", delimiter=",", skiprows=1, unpack=True)
    assert np.sqrt(weight @ x**2) == pytest.approx(1, abs=0.03)


def test_analyse_other_samplers(no_figures):
    command(["analyse", str(outside("polychord_gaussian/gaussian")), "--out", "nested"])
    assert log_z("nested", "PolyChord").value == pytest.approx(-2.96, abs=0.05)
    assert "unfinished" in command(["analyse", str(outside("polychord_unfinished"))], 1)

    chain = str(outside("cobaya_gaussian/cb"))
    assert "Pass --model" in command(["analyse", chain])
    pipeline("correlated", f"x0 = {BOX}\nx1 = {BOX}")
    command(["analyse", chain, "--model", "p.toml", "--out", "out"])
    assert_within(log_z(), -np.log(400), 0.02)


def test_engines_that_disagree_are_reported():
    runs = {
        name: bt.sample(box(1, lambda x, c=c: unit_gaussian(x) + c), seed=1) for name, c in {"a": 0, "b": 1}.items()
    }
    with pytest.warns(bt.ReliabilityWarning, match="disagree.*ln Z"):
        evidence.evidence(Study(runs, runs["a"].support))


QUICK = "precision = 0.3\nlam = [1, 1]"


def test_curves_end_where_a_default_run_does(no_figures):
    run = bt.sample(box(1), seed=1)
    replace(run, support=Support((((1.0, 1.0), (0.25, 2.0)), ((0.63926, 1.35723), (1.0, 1.0))))).save("part.h5")
    assert "To go further, set T =" in " ".join(command("analyse part.h5 -o out").split())
    ladder = bt.io.read_table("out/ladder.csv")
    assert [ladder["T"].min(), ladder["T"].max(), ladder["lam"].min()] == [0.64, 1.35, 0.25]
    assert np.isfinite(ladder["log_z"]).all() and summary()["about"]["warnings"] == []


def test_an_edited_likelihood_does_not_continue_a_killed_run(no_figures, monkeypatch):
    pipeline(head=QUICK)
    command("run p --out whole")
    monkeypatch.setenv("STOP_AFTER", str(summary("whole")["engines"]["adaptive"]["calls"] - 1))
    command("run p --out out", 128 + signal.SIGINT)
    monkeypatch.delenv("STOP_AFTER")
    Path("plugin.py").write_text(PLUGIN.replace("axis=1)", "axis=1) - 9 * (abs(theta[:, 0] - 1) < 0.03)"))
    assert "--restart" in command("run p --out out", 1)


def test_max_time_on_the_command_line_replaces_the_files():
    pipeline(head="max_time = 1000")
    assert "max_time = 1e-09 s ran out" in " ".join(command("run p --out out --max-time 1e-9", 1).split())


def test_a_posterior_against_a_wall_is_in_the_terminal_and_the_report(no_figures):
    pipeline(parameters='x = { prior = "uniform", low = 3, high = 9 }', head=QUICK)
    assert "piled against the lower limit" in command("run p --out out")
    assert "piled against the lower limit" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_derived_parameter_need_not_exist_at_the_priors_centre(no_figures):
    Path("root.py").write_text("import math\ndef root(theta):\n    return 1 / math.sqrt(abs(float(theta[0])))")
    pipeline(parameters='x = { prior = "normal", mean = 0, sd = 1 }\n[derived]\nroot = "root.py:root"', head=QUICK)
    command("run p --out out")


def fails(*_):
    raise RuntimeError("no luck")


def test_a_failed_topic_or_export_costs_no_other_result(no_figures, monkeypatch):
    pipeline(head=QUICK)
    monkeypatch.setattr(topics, "TOPICS", (fails, evidence.evidence))
    assert "no luck" in command("run p --out first")
    monkeypatch.setitem(existing.EXPORTS, "arviz", ("arviz.nc", fails))
    assert "Could not write arviz.nc" in command("analyse first/adaptive.h5 --out out --export arviz --export csv", 1)
    assert log_z().value == log_z("first").value and Path("out/posterior.csv").exists()


def test_a_later_failure_leaves_the_finished_run(monkeypatch):
    pipeline(head=QUICK)
    monkeypatch.setattr(writing, "write_figures", fails)
    assert "adaptive.rescued-1.h5" in command("run p --out out --no-checkpoint", 1)
    assert_within(bt.load("out/adaptive.rescued-1.h5").at().log_z, box_log_z(1), 0.3)


def test_exports_are_tried_before_a_chain_starts_the_engine(monkeypatch):
    x = np.random.default_rng(0).normal(size=2000)
    np.savetxt("chain.txt", np.c_[np.ones(len(x)), x**2 / 2, x])
    Path("chain.paramnames").write_text("x\n")
    pipeline("fails", f"x = {BOX}")
    monkeypatch.setitem(existing.EXPORTS, "arviz", ("arviz.nc", fails))
    assert "no luck" in command("analyse chain --model p.toml --export arviz", 1)


def test_the_arviz_export_can_be_read(no_figures):
    arviz = pytest.importorskip("arviz")
    bt.sample(box(1), seed=1, lam=1).save("run.h5")
    command("analyse run.h5 --out out --export arviz")
    assert float(arviz.from_netcdf("out/arviz.nc").posterior["x0"].std()) == pytest.approx(1, abs=0.1)
