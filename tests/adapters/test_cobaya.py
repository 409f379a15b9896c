import json
import pickle

import cloudpickle
import numpy as np
import pytest
from click.testing import CliRunner
from exact import assert_within

import bayestherm as bt
from bayestherm.cli import main

cobaya = pytest.importorskip("cobaya")
LOG_Z = np.log(2 * np.pi / 400)  # of a unit Gaussian in a box of side 20
YAML = """
likelihood:
  one_way: "lambda x: -x**2 / 2"
  other_way: "lambda y: -y**2 / 2"
params:
  x: {prior: {min: -10, max: 10}, ref: 0, proposal: 1, latex: '\\xi'}
  y: {prior: {min: -10, max: 10}}
  r2: {derived: "lambda x, y: x**2 + y**2"}
"""
ORDERED = "prior:\n  ordered: 'lambda x, y: np.log(x < y)'\n"


def info(extra=""):
    return cobaya.yaml.yaml_load(YAML + extra)


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_job_that_names_the_sampler(tmp_path):
    root = str(tmp_path / "chains" / "job")
    job = info(ORDERED + "sampler:\n  bayestherm: {seed: 1, precision: 0.02}\n") | {"output": root}
    products = cobaya.run(job)[1].products()
    assert products["logZ"] == pytest.approx(LOG_Z, abs=4 * products["logZstd"] + 0.001) and products["logZstd"] < 0.03
    assert products["log_prior_mass"] == pytest.approx(-np.log(2), abs=0.002)
    assert cobaya.yaml.yaml_load_file(root + ".logZ")["logZ"] == products["logZ"]
    samples = cobaya.load_samples(root, to_getdist=True)
    assert samples.mean("r2") == pytest.approx(2, abs=0.15)
    assert samples.mean("chi2") == pytest.approx(samples.mean("r2"))
    assert pytest.importorskip("getdist").loadMCSamples(root, no_cache=True).sampler == "nested"
    for source in (root, root + ".1.txt", tmp_path / "chains"):
        assert bt.read(source).at().log_z.value == products["logZ"]
    with pytest.raises(cobaya.LoggedError, match="force"):
        cobaya.run(job)
    assert cobaya.run(job, resume=True)[1].products()["logZ"] == products["logZ"]


def test_the_command_line_takes_a_yaml_file_as_it_is(tmp_path):
    (tmp_path / "job.yaml").write_text(YAML + "sampler:\n  mcmc: {Rminus1_stop: 0.01}\noutput: chains/job\n")
    result = CliRunner().invoke(main, ["run", str(tmp_path / "job.yaml"), "-o", str(tmp_path / "out"), "-q"])
    assert result.exit_code == 0, result.output
    run = bt.load(next((tmp_path / "out").glob("*.h5")))
    assert_within(run.at().log_z, LOG_Z, 0.02)
    assert run.parameters[0].label == r"$\xi$" and json.loads((tmp_path / "out/summary.json").read_text())
    assert run.derived["r2"] == pytest.approx(run.derived["chi2__one_way"] + run.derived["chi2__other_way"])


@pytest.mark.parametrize("term", ["lambda x: -x**2 / 2", "lambda half: -2 * half**2"])
def test_an_external_prior_is_prior_and_is_normalised(term):
    half = "  half: {value: 'lambda x: x / 2', drop: true}\n" * ("half" in term)
    job = info(f"{half}prior:\n  soft: '{term}'\n")
    run = bt.sample(bt.from_cobaya(job), seed=1, lam=1, precision=0.02)
    assert_within(run.at().log_z, np.log(np.sqrt(np.pi) / 20), 0.03)
    assert run.diagnostics["log_prior_mass"] == pytest.approx(np.log(np.sqrt(2 * np.pi) / 20), abs=0.002)
    assert run.log_l == pytest.approx(-(run.theta**2).sum(1) / 2)


@pytest.mark.parametrize(("term", "words"), [("1 / (y + 10)", "at only"), ("1 + 0.02 / (10 - y)", "tail of 'y'")])
def test_an_external_prior_of_infinite_mass_is_refused(term, words):
    with pytest.raises(ValueError, match=f"{words}.* may be infinite"):
        bt.from_cobaya(info(f"prior:\n  steep: 'lambda y: np.log({term})'\n"))


def test_an_external_prior_with_a_mild_pole_is_normalised():
    model = bt.from_cobaya(info("prior:\n  pole: 'lambda y: -np.log(y + 10) / 2'\n"))
    assert model.notes["log_prior_mass"] == pytest.approx(np.log(2 / np.sqrt(20)), abs=0.002)


def failing(x):
    if x > 0:
        raise RuntimeError("no convergence")
    return -(x**2) / 2


def test_failures_are_counted_or_stop_the_run():
    job = info()
    job["likelihood"]["one_way"] = failing
    with pytest.warns(bt.ReliabilityWarning, match="NaN in .* calls, read as L = 0"):
        run = bt.sample(bt.from_cobaya(job), seed=1, lam=1, precision=0.03)
    assert_within(run.at().log_z, LOG_Z - np.log(2), 0.04)
    with pytest.raises(bt.LikelihoodError, match="no convergence"):
        bt.from_cobaya(job | {"stop_at_error": True}).log_l(np.ones((1, 2)))
    job["likelihood"]["one_way"] = lambda x: -np.inf
    assert bt.from_cobaya(job).log_l(np.ones((1, 2))) == -np.inf  # which is no failure


@pytest.mark.parametrize(("text", "words"), [("", "lacks the key 'likelihood'"), ("params:\n\tx: 1\n", "line 2")])
def test_a_bad_file_gets_a_clear_error(tmp_path, text, words):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"Cobaya cannot build.*{words}"):
        bt.from_cobaya(tmp_path / "job.yaml")


def test_a_worker_builds_its_own_model():
    model = pickle.loads(cloudpickle.dumps(bt.from_cobaya(cobaya.get_model(info()))))
    assert model.log_l(np.array([[1.0, 2]])) == -2.5
