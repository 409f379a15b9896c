import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from exact import assert_within
from scipy import stats

import bayestherm as bt
from bayestherm.likelihoods import installed, load

PLUGIN = """
from __future__ import annotations
from dataclasses import dataclass
from functools import cache
from pathlib import Path
import numpy as np
import neighbour

def plain(theta, width=1.0):
    return -neighbour.square(theta[..., 0] / width) / 2

plain.vectorized = True
plain.fisher = lambda theta, width=1.0: np.full((len(theta), 1, 1), width**-2)

@cache
def remembered(width):
    return width

def needy(theta, width):
    return plain(theta, remembered(width))

def make(data, label="none"):
    centre = np.loadtxt(data)
    return lambda theta: plain(theta - centre) + (label != "none" and label == "out")

def make_default():
    return plain

def declared(table: Path):
    return make(table.read_text().split())

def forgetful(width=1.0):
    pass

@dataclass
class Shifted:
    centre: float

    def __call__(self, theta):
        return plain(theta - self.centre)

ready = Shifted(3.0)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("plugin")
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "neighbour.py").write_text("def square(x):\n    return x * x\n")
    (tmp_path / "centre.txt").write_text("3")
    (tmp_path / "out").mkdir()
    return tmp_path


CASES = [
    ("mine.py:plain", {}, -0.5),
    ("mine:plain", {"width": 0.5}, -2),
    ("mine.py:needy", {"width": 0.5}, -2),
    ("mine.py:make", {"data": "centre.txt"}, -2),
    ("mine.py:make", {"data": "centre.txt", "label": "out"}, -1),
    ("mine.py:make_default", {}, -0.5),
    ("mine.py:declared", {"table": "centre.txt"}, -2),
    ("mine.py:Shifted", {"centre": 3}, -2),
    ("mine.py:ready", {}, -2),
]


def test_functions_and_factories_work_here_and_in_a_worker_that_lacks_the_file(folder):
    path, expected = list(sys.path), [value for *_, value in CASES]
    loaded = [load(spec, options, folder) for spec, options, _ in CASES]
    assert [like(np.ones(1)) for like in loaded] == expected
    assert sys.path == path
    code = f"import sys, pickle, numpy; assert [f(numpy.ones(1)) for f in pickle.load(sys.stdin.buffer)] == {expected}"
    subprocess.run([sys.executable, "-c", code], input=cloudpickle.dumps(loaded), check=True)


def test_options_reach_the_attributes_too(folder):
    model = bt.Model(load("mine.py:plain", {"width": 0.5}, folder), {"x": stats.norm()})
    assert model.vectorized
    assert model.fisher_matrix(np.ones((1, 1))) == 4


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("mime.py:plain", {}, "Did you mean 'mine.py'"),
        ("mime:plain", {}, "Did you mean 'mine'"),
        ("mine.py:plane", {}, "Did you mean 'plain'"),
        ("mine.py", {}, "Name the function too"),
        ("mine.py:np", {}, "not a function"),
        ("mine.py:plain", {"widht": 1}, "Did you mean 'width'"),
        ("mine.py:make", {"date": "centre.txt"}, "Did you mean 'data'"),
        ("mine.py:needy", {}, "needs the option 'width'"),
        ("mine.py:Shifted", {}, "needs the option 'centre'"),
        ("mine.py:forgetful", {}, "must return the log-likelihood"),
        ("union2.1", {}, "Did you mean 'union21'"),
        ("supernovae", {}, "needs the option 'table'"),
        ("supernovae", {"table": "center.txt"}, "Did you mean 'centre.txt'"),
    ],
)
def test_mistakes_get_suggestions(folder, spec, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load(spec, options, folder)


def test_the_built_in_likelihoods_are_entry_points():
    assert {"bao", "desi_dr2", "supernovae", "union21", "union3"} <= set(installed())
    assert load("Union3", {"cosmology": "w0waCDM"}).parameters == ("omega_m", "w0", "wa")


def test_a_plugin_in_a_separate_installed_package_runs(tmp_path, monkeypatch):
    (tmp_path / "wall_plugin").mkdir()
    (tmp_path / "wall_plugin/__init__.py").write_text("def wall(theta, slope):\n    return -slope * theta[0]\n")
    (info := tmp_path / "wall_plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: wall-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[bayestherm.likelihoods]\nwall = wall_plugin:wall\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert installed()["wall"] == "wall_plugin:wall"
    run = bt.sample(bt.Model(load("wall", {"slope": 5}), {"x": stats.uniform()}), seed=1)
    assert_within(run.at().log_z, np.log(-np.expm1(-5) / 5), 0.02)


def test_a_sum_asks_for_large_chunks_only_if_all_its_parts_do():
    cheap = bt.likelihoods.union3() + bt.likelihoods.desi_dr2()
    assert cheap.chunk_size == bt.likelihoods.union3().chunk_size > 1000
    assert (cheap + bt.likelihoods.named(sum, ["omega_m"])).chunk_size is None


def test_each_load_sees_the_files_as_they_are_now(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "colorsys").mkdir()  # a folder of results, named as an installed module is
    (tmp_path / "v1.2.py").write_text("from colorsys import ONE_THIRD\nfrom parts.a import X\nf = lambda theta: X")
    for value in (1, 22):
        (tmp_path / "parts/a.py").write_text(f"X = {value}")
        assert load("v1.2.py:f", base_dir=tmp_path)([0]) == value


def test_a_neighbour_never_stands_in_for_another_of_its_name(folder, tmp_path):
    load("mine.py:plain", base_dir=folder)
    (tmp_path / "mine.py").write_text("f = lambda theta: 7")
    assert load("mine:f", base_dir=tmp_path)([0]) == 7
    (tmp_path / "neighbour.py").write_text("square = abs")
    with pytest.raises(ImportError, match="Rename one"):
        load("mine.py:f", base_dir=tmp_path)
