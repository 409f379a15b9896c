"""One outcome gives every kind of output, and the folder never loses what was in it."""

import csv
import json

import numpy as np
import pytest

import bayestherm as bt
from bayestherm.errors import warn
from bayestherm.pipeline import Chapter, Figure, Outcome
from bayestherm.pipeline.folder import claim
from bayestherm.pipeline.runner import Task, carry_out
from bayestherm.run.display import Table

HOSTILE = "<b>&</b>"


def carry(out, outcome=None, compute=None, **options):
    outcome = outcome or Outcome({"x": options.pop("x", 1)})
    return carry_out(Task("toy", HOSTILE, ["run", "toy"], 1, compute or (lambda job: outcome), HOSTILE), out, **options)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_every_output_comes_from_the_outcome(tmp_path):
    estimate = bt.Estimate.quoted([1.0, np.nan], 0.5)
    figure = Figure("line", HOSTILE, lambda: bt.plots.band([1, 2], estimate))
    chapters = [Chapter(HOSTILE, [HOSTILE, Table([HOSTILE], [[HOSTILE]]), figure]), Chapter("Aside", ["Hush."], False)]
    files = {"table.csv": {"name": ["=1+1", "b"], "y": estimate}}
    finished = carry(tmp_path, Outcome({"y": estimate, "z": [np.float64("inf")]}, chapters, files), pdf=True)

    assert summary(tmp_path)["y"] == {"value": [1.0, None], "error": [0.5, None]}
    assert summary(tmp_path)["z"] == [None]
    rows = list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))
    assert rows == [["name", "y", "y_error"], ["'=1+1", "1.0", "0.5"], ["b", "nan", "nan"]]
    assert (tmp_path / "line.pdf").read_bytes().startswith(b"%PDF")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in report and "&lt;b&gt;&amp;" in report and "Hush." in report and "http://" not in report
    assert HOSTILE in str(finished) and "Hush." not in str(finished)


def test_warnings_and_broken_figures_are_reported_once_and_cost_no_numbers(tmp_path, capsys):
    def compute(job):
        warn("Careful.")
        warn("Careful.")
        return Outcome({"x": 2}, [Chapter("A", [Figure("bad", "", lambda: 1 / 0)])])

    carry(tmp_path, compute=compute)
    first, second = summary(tmp_path)["about"]["warnings"]
    assert first == "Careful." and "'bad' could not be drawn" in second
    assert capsys.readouterr().err.count("Careful.") == 1
    assert summary(tmp_path)["x"] == 2


def test_a_finished_run_is_replaced_only_on_request(tmp_path):
    carry(tmp_path, x=1)
    with pytest.raises(FileExistsError, match="--overwrite"):
        carry(tmp_path, compute=lambda job: pytest.fail("computed"))
    with pytest.raises(ZeroDivisionError):
        carry(tmp_path, Outcome({"x": 2}, files={"f.h5": lambda path: 1 / 0}), overwrite=True)
    assert summary(tmp_path)["x"] == 1
    carry(tmp_path, x=3, overwrite=True)
    assert summary(tmp_path)["x"] == 3
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "references.bib",
        "report.html",
        "summary.json",
        "tables.tex",
    ]


def test_without_a_folder_each_run_gets_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [carry(None, x=x).folder for x in (1, 2)]
    assert [(folder.name, summary(folder)["x"]) for folder in folders] == [("toy", 1), ("toy-2", 2)]


def test_a_users_file_of_the_same_name_is_kept(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    carry(tmp_path)
    assert (tmp_path / "report.earlier-1.html").read_text() == "mine"


def test_the_folder_is_checked_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot write results"):
        carry(tmp_path / "file" / "out", compute=lambda job: pytest.fail("computed"))
    with claim(tmp_path, False, False) as folder:
        with pytest.raises(OSError, match="Another job"):
            carry(tmp_path, compute=lambda job: pytest.fail("computed"))
        assert folder.draft.is_dir()
