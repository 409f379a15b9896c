import re

import numpy as np
import outputs
import pytest
from exact import box

import bayestherm as bt


@pytest.mark.parametrize(
    "write", [outputs.polychord, outputs.multinest, outputs.ultranest, outputs.cobaya, outputs.getdist]
)
def test_the_root_any_file_and_the_folder_are_one_run(write, tmp_path, monkeypatch):
    folder = tmp_path / "chains [1].v2"
    folder.mkdir()
    root = write(folder)
    expected = bt.read(root).log_weight
    monkeypatch.chdir(folder)
    files = [path for path in folder.rglob("*") if path.is_file()]
    for source in (*files, files[0].relative_to(folder), str(folder), tmp_path, "."):
        assert np.array_equal(bt.read(source).log_weight, expected)


def test_a_folder_of_several_runs_lists_them(tmp_path):
    outputs.polychord(tmp_path), outputs.cobaya(tmp_path)
    with pytest.raises(ValueError, match=r"2 runs.*cb, .*run"):
        bt.read(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"Beside it there is: .*cb, .*run"):
        bt.read(tmp_path / "rum")
    assert bt.read(tmp_path / "cb.2.txt").engine == "Cobaya"


def test_our_own_file_by_any_name(tmp_path):
    run = bt.sample(box(1), seed=0, lam=1)
    run.save(tmp_path / "run.h5"), run.save(tmp_path / "plain")
    for source in (tmp_path, tmp_path / "run", tmp_path / "run.h5", tmp_path / "plain"):
        assert bt.read(source, box(1)).at().log_z.value == run.at().log_z.value


@pytest.mark.parametrize("write", [outputs.polychord, outputs.cobaya, lambda x: outputs.getdist(x, "x0\nx1\nr*")])
def test_a_run_that_was_read_survives_saving(write, tmp_path):
    run = bt.read(write(tmp_path))
    run.save(tmp_path / "saved.h5")
    again = bt.read(tmp_path / "saved.h5")
    assert str(again) == str(run) and again.separate == run.separate


RESAVED = {
    "Windows line ends and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: re.sub(" +", "\t", text),
    "commas": lambda text: re.sub(r"(?<=\w) +", ",", text),
    "semicolons and empty rows": lambda text: re.sub(r"(?<=\w) +", ";", text).replace("\n", "\n;;;\n"),
    "a title and blank lines": lambda text: "Chain of 3 May\n\n" + text.replace("\n", "\n\n"),
    "a column of remarks": lambda text: text.replace("\n", " seen\n"),
    "no final line end": str.rstrip,
    "a last line half written": lambda text: text + "   1   7.25   0.3",
    "capitals": lambda text: text.replace("weight minuslogpost", "Weight MinusLogPost").replace("chi2", "CHI2"),
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_chain_saved_another_way_is_the_same(change, tmp_path):
    root = outputs.cobaya(tmp_path)
    expected = bt.read(root)
    for path in tmp_path.glob("*.txt"):
        path.write_bytes(RESAVED[change](path.read_text()).encode())
    run = bt.read(root)
    assert run.names == expected.names and np.array_equal(run.log_weight, expected.log_weight)


def test_an_empty_chain_is_reported(tmp_path):
    root = outputs.cobaya(tmp_path)
    (tmp_path / "cb.3.txt").touch()
    with pytest.warns(bt.ReliabilityWarning, match=r"no samples in cb\.3\.txt"):
        assert bt.read(root).diagnostics["chains"] == 2


def test_fortran_exponents_without_an_e(tmp_path):
    root = outputs.multinest(tmp_path, births=True)
    expected = bt.read(root).log_weight
    path = tmp_path / "1-dead-birth.txt"
    path.write_text(re.sub(r"-1\.0+\d*E\+30", "-0.179769313486231571+309", path.read_text()))
    assert "+309" in path.read_text() and np.array_equal(bt.read(root).log_weight, expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 7 0 0 0 5.99", "cb.1.txt: Line 4 has 6 fields"),
        ("1 7 0 oops 0 5.99 2", r"cb.1.txt: .*line 4.*'oops'"),
        ("-1 7 0 0 0 5.99 2", r"Row 3 of .*cb.1.txt .*negative"),
        ("1 7 0 0 0 5.99 nan", r"Row 3 of .*cb.1.txt .*NaN"),
        ("1 7 nan 0 0 5.99 2", r"Row 3 of .*cb.1.txt .*parameter"),
    ],
)
def test_a_bad_row_is_named(row, message, tmp_path):
    root, path = outputs.cobaya(tmp_path), tmp_path / "cb.1.txt"
    lines = path.read_text().split("\n")
    path.write_text("\n".join([*lines[:3], row, *lines[3:]]))
    with pytest.raises(ValueError, match=message):
        bt.read(root)


def test_missing_and_mismatched_files_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"paramnames names 2 .* 3"):
        bt.read(outputs.polychord(tmp_path, names="a\nb\n"))
    root = outputs.multinest(tmp_path)
    (tmp_path / "1-phys_live.points").unlink()
    with pytest.raises(FileNotFoundError, match=r"phys_live\.points"):
        bt.read(root)
    (outputs.ultranest(tmp_path / "u") / "chains/run.txt").unlink()
    with pytest.raises(ValueError, match="unfinished"):
        bt.read(tmp_path / "u")


@pytest.mark.parametrize("write", [outputs.polychord, outputs.cobaya])
def test_extensions_in_capitals(write, tmp_path):
    expected = bt.read(write(tmp_path))
    renamed = [path.rename(path.with_suffix(".TXT")) for path in list(tmp_path.glob("*.txt"))]
    assert str(bt.read(renamed[0])) == str(expected)
