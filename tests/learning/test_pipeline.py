import json

import numpy as np
from click.testing import CliRunner
from matplotlib import pyplot as plt

import bayestherm as bt
from bayestherm.cli import main

SMALL = """
analysis = "learning"
lindley_bartlett = { sets = 500 }
conjugate = { sizes = [5], precision = 0.1 }
discrete = { sizes = [20], precision = 0.1 }
mixture = { sizes = [2], precision = 0.5 }
"""


def test_a_small_pipeline_writes_its_results_and_figures(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    result = CliRunner().invoke(main, ["run", str(tmp_path / "small.toml"), "--out", str(tmp_path / "out")])
    assert result.exit_code == 0, result.output
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert np.argmax(summary["lindley_bartlett"]["gpi"]["value"], 1).tolist() == [0, 1, 2, 3, 4]
    for table in summary["freeze_out"].values():
        assert abs(table["capacity"]["value"][0] - table["exact"]["value"][0]) < 4 * table["capacity"]["error"][0]
    assert len(list((tmp_path / "out").glob("*.png"))) == 5


def test_the_influence_plot_names_the_outlier():
    model = bt.learning.NormalMean().family().model([0.1, -0.3, 2.5, 0.2, 0.4, -0.1, 0.0])
    ax = bt.plots.influence(bt.learning.leave_one_out(bt.sample(model, seed=1, T=1, lam=1)))
    assert ax.texts[0].get_text() == "2"
    plt.close(ax.figure)
