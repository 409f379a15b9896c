"""Two models on several data sets, further supernovae, and the files for a paper."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from scipy import optimize

import bayestherm as bt
from bayestherm.bundled import DATA, PIPELINES
from bayestherm.cli import main
from bayestherm.pipeline import paper
from bayestherm.pipeline.models import Plugin
from bayestherm.pipeline.reading import read

SMALL = r"""
analysis = "datasets"
title = '100% \input{x} & ^_'
lam = [0.5, 1]
precision = 0.05
[data.d]
label = '[$d_1^2^3$ }'
likelihood = { name = "mine.py:likelihood" }
[parameters]
omega_m = { prior = "uniform", low = 0.1, high = 0.6, label = '$\nonsense{$ #' }
[models]
fixed = { parameters = { w0 = -1 }, options = { cosmology = "wcdm" } }
free = { parameters = { w0 = { prior = "uniform", low = -2, high = 0 } }, options = { cosmology = "wcdm" } }
"""
MINE = """
import bayestherm as bt

def likelihood(cosmology):
    like = bt.likelihoods.GaussianNoise([0.3, -1], 0.01, lambda x: x, vectorized=True, parameters=["omega_m", "w0"])
    like.references = "@misc{mine, author = {A}, title = {B}, year = 2020}"
    return like
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    (root / "pipes").mkdir()
    (root / "pipes/small.toml").write_text(SMALL, encoding="utf-8")
    (root / "pipes/mine.py").write_text(MINE)
    files = [Path(shutil.copy(DATA / name, root)).name for name in ("union3.txt", "union3_covariance.txt")]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        done = CliRunner().invoke(main, ["run", "pipes/small.toml", "-o", "out", "--supernovae", "SN_1 +", *files])
    assert done.exit_code == 0, done.output
    return root / "out"


def test_further_supernovae_join_the_first_data_set(folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert list(summary["log_bayes"]) == ["d", "d_SN_1 +"] and summary["about"]["warnings"] == []
    assert summary["delta_chi2"]["d"] == pytest.approx(0, abs=1e-3)
    union3 = bt.likelihoods.union3(cosmology="wcdm")

    def chi2(omega_m, w0=-1):
        return union3.chi2([omega_m, w0]) + ((omega_m - 0.3) ** 2 + (w0 + 1) ** 2) / 0.01

    fixed, free = (optimize.minimize(lambda x: chi2(*x), start).fun for start in ([0.3], [0.3, -1]))
    assert summary["delta_chi2"]["d_SN_1 +"] == pytest.approx(free - fixed, abs=1e-3)
    exact = -2.0767  # ln(√(2π) 0.1/2): the width of the likelihood over that of the prior
    assert abs(summary["log_bayes"]["d"]["value"] - exact) < 4 * summary["log_bayes"]["d"]["error"] + 0.001
    assert f"--supernovae 'SN_1 +' {folder.parent / 'union3.txt'}" in summary["about"]["command"]
    assert "@misc{mine" in (folder / "references.bib").read_text(encoding="utf-8")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="needs pdflatex and bibtex")
def test_the_tables_and_every_reference_compile(folder, tmp_path):
    shutil.copy(folder / "tables.tex", tmp_path)
    shutil.copy(DATA / "references.bib", tmp_path)
    body = r"\nocite{*}\bibliographystyle{plain}\bibliography{references}"
    (tmp_path / "all.tex").write_text(rf"\documentclass{{article}}\begin{{document}}x{body}\end{{document}}")
    latex = ["pdflatex", "-halt-on-error", "-draftmode"]
    for command in ([*latex, "tables"], [*latex, "all"], ["bibtex", "all"], [*latex, "all"]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, input=b"")
        assert done.returncode == 0 and b"Warning--" not in done.stdout, done.stdout[-600:]


def test_every_key_in_the_code_has_an_entry():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(bt.__file__).parent.rglob("*.py"))
    keys = set(re.findall(r'"([A-Z][A-Za-z]+(?:19|20)\d\d)"', source))
    assert len(keys) > 15 and all(paper.bibliography([key]).startswith("@") for key in keys)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[models.lcdm]", "[models.third]\n[models.lcdm]", "exactly two models"),
        ('"Omega_m", "H0"]', '"Omega_m", "h0"]', "corner: Unknown parameter 'h0'"),
        ("named = true", "lam = [2, 3]", "lam: Give the range"),
        ('name = "union3"', 'name = "union4"', r"data.desi_cmb_union3.*Did you mean 'union3'"),
        ("# [supernovae]", "[supernovae]\nunion3 = 'x'", "already is a data set desi_cmb_union3"),
        ("# [supernovae]", "[supernovae]\nmine = 'x.txt'", r"supernovae.mine.*x\.txt"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    shutil.copy(PIPELINES / "desi.py", tmp_path)
    text = (PIPELINES / "desi.toml").read_text(encoding="utf-8")
    (tmp_path / "desi.toml").write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "desi.toml")


def test_other_pipelines_take_no_supernovae():
    with pytest.raises(ValueError, match="takes no further supernovae"):
        bt.pipeline.run("union21", supernovae={"a": ["b", "c"]})


def test_a_pipeline_names_an_expansion_of_its_own(tmp_path):
    formula = "(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 + 3 * w0)) ** 0.5"
    (tmp_path / "mine.py").write_text(f"def rate(z, omega_m, w0):\n    return {formula}")
    exact = bt.likelihoods.union3(cosmology="wcdm")([0.3, -0.8])
    for spec in ("mine.py:rate", "astropy.cosmology:FlatwCDM"):
        assert Plugin(name="union3").load(tmp_path, {"cosmology": spec})([0.3, -0.8]) == pytest.approx(exact)
