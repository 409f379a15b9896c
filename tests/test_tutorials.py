"""The tutorials run, draw the figures that they show, and agree with answers found without sampling."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from exact import assert_within, reference
from manual import examples
from matplotlib import pyplot as plt
from scipy import integrate, special, stats

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a tutorial, and returns its variables. Figures go to BAYESTHERM_FIGURES, if that is set."""
    folder = Path(os.environ.get("BAYESTHERM_FIGURES", tmp_path)).resolve()
    monkeypatch.chdir(folder)

    def run(name):
        page, variables = TUTORIALS / f"{name}.md", {"__name__": "tutorial"}
        with plt.rc_context({"savefig.dpi": 150}):
            exec(compile(examples(page), page.name, "exec"), variables)
        plt.close("all")
        assert not re.search(r"\bnan\b", capsys.readouterr().out)
        shown = re.findall(r"\(\.\./images/(.*?)\)", page.read_text(encoding="utf-8"))
        assert set(shown) == {path.name for path in folder.glob(f"{name}-*")}
        return variables

    return run


def test_supernovae(follow):
    found = follow("supernovae")
    for row in reference("union21")["temperature"]:
        if 0.3 <= row["T"] <= 100:
            assert_within(found["run"].at(T=row["T"]).entropy, row["entropy"], 0.03)
    assert_within(found["gaussian"].entropy - found["posterior"].entropy, 0.322, 0.02)


def planets_log_z(days, observed, count, nodes=(100, 50, 20)):
    """A Rayleigh amplitude with a uniform phase is a pair of normal ones, which integrate in closed form."""
    periods = [5 * 2 ** (k + (np.arange(n) + 0.5) / n) for k, n in enumerate(nodes[:count])]
    chosen = np.stack(np.meshgrid(*periods), -1).reshape(-1, count, 1)
    design = 3 * np.concatenate([wave(2 * np.pi * days / chosen) for wave in (np.sin, np.cos)], 1)
    matrix, pull = np.eye(2 * count) + design @ design.mT, design @ observed
    gain = np.vecdot(pull, np.linalg.solve(matrix, pull[..., None])[..., 0]) - np.linalg.slogdet(matrix)[1]
    return stats.norm.logpdf(observed).sum() + special.logsumexp(gain / 2) - np.log(len(chosen))


def test_planets(follow):
    found = follow("planets")
    exact = {name: planets_log_z(found["days"], found["observed"], n) for name, n in found["counts"].items()}
    for name, run in found["runs"].items():
        assert_within(run.at().log_z, exact[name], 0.03)
    assert [exact["two"] - exact[name] for name in ("one", "three")] == pytest.approx([21.7, 3.3], abs=0.05)


def test_hierarchy(follow):
    pytest.importorskip("numpyro")
    found = follow("hierarchy")
    same = found["lab"][:, None] == found["lab"]

    def evidence(tau):
        return stats.multivariate_normal.pdf(found["values"], np.full(24, 10), 25 + tau**2 * same + np.eye(24))

    tau = np.linspace(0, 25, 501)
    ratio = np.array([evidence(value) for value in tau]) / evidence(0)
    exact = np.log(integrate.trapezoid(ratio * stats.halfnorm.pdf(tau, 0, found["widths"][:, None]), tau))
    assert_within(found["scan"], exact, 0.1)
    assert_within(found["log_bayes"], exact[-1], 0.03)
    assert exact[-1] == pytest.approx(7.0, abs=0.05)
    assert found["choice"].weight["offsets"].value > 0.9
