"""The tempering analysis, on a small model with a known answer."""

import json

import pytest
from exact import assert_within

import bayestherm as bt
from bayestherm.pipeline.reading import read

FILE = """
analysis = "tempering"
likelihood.name = "split.py:log_l"
T = [0.5, 2]
parameters.x = { prior = "normal", mean = 0, sd = 3 }
switching = { steps = 20, trajectories = 400 }
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "split.py").write_text("def log_l(x):\n    return -((x[0] - 2) ** 2) / 2\n")

    def pipeline(text):
        (tmp_path / "own.toml").write_text(text)
        return tmp_path / "own.toml"

    return pipeline


def test_a_model_of_ones_own(write, tmp_path):
    bt.pipeline.run(write(FILE), tmp_path / "out", progress=False)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert_within(bt.Estimate.quoted(**summary["switching"][0]["delta_g"]), 1.351293, 0.05)
    assert_within(bt.Estimate.quoted(**summary["cycle"]["update at T = 1"]["work"]), 1.351293, 0.02)
    assert summary["non_gaussianity"]["quartic oscillator"]["value"] == pytest.approx(0.5, abs=1e-5)
    figures = {path.stem for path in (tmp_path / "out").glob("*.png")}
    assert figures == {"gaussian", "processes", "work", "dissipation", "non_gaussianity"}


def test_the_bundled_file_is_valid():
    assert read("tempering").settings.gaussian.system().n == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE + "gaussian.fisher = [[1, 2], [2, 1]]", "positive-definite"),
        (FILE + "gaussian.J = [1, 2]", "J"),
        (FILE.replace("[0.5, 2]", "[2, 3]"), "low at most 1"),
        (FILE.replace("steps = 20", "steps = 0"), "steps"),
    ],
)
def test_bad_settings_are_named_before_sampling(write, text, message):
    with pytest.raises(ValueError, match=message):
        read(write(text))
