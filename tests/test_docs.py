"""The manual: its examples run, its links lead somewhere, and it names everything public."""

import re
from pathlib import Path

import pytest

import bayestherm as bt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Blocks marked `py` are left out: they need a cluster or someone's files."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_print_no_nan(page, tmp_path, monkeypatch, capsys):
    from matplotlib import pyplot as plt

    if page.stem in ("numpyro", "pymc", "bilby", "cobaya"):
        pytest.importorskip(page.stem)
    monkeypatch.chdir(tmp_path)
    exec(compile(examples(page), page.name, "exec"), {"__name__": "example"})
    plt.close("all")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_api_page_is_complete():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    functions = [
        name
        for package in (bt.compare, bt.io, bt.learning, bt.likelihoods, bt.sensitivity, bt.thermo)
        for name in package.__all__
        if name.islower()
    ]
    assert not {*bt.__all__, *dir(bt.plots), *functions} - words
