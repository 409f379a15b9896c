"""The manual: its examples run, its links lead somewhere, and it names everything public."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from manual import examples
from scipy import stats

import bayestherm as bt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGES = [bt, bt.compare, bt.io, bt.learning, bt.likelihoods, bt.pipeline, bt.plots, bt.sensitivity, bt.thermo]
PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in PACKAGES
    for name in getattr(package, "__all__", dir(package))
} | {f"Run.{name}": getattr(bt.Run, name) for name in ("at", "with_prior", "save", "concerns")}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_print_no_nan(page, tmp_path, monkeypatch, capsys):
    from matplotlib import pyplot as plt

    if page.stem in ("numpyro", "pymc", "bilby", "cobaya"):
        pytest.importorskip(page.stem)
    monkeypatch.chdir(tmp_path)
    exec(compile(examples(page), page.name, "exec"), {"__name__": "example"})
    plt.close("all")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/tutorials/*.md"))], ids=lambda page: page.name)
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


def test_public_functions_say_what_they_take_and_return():
    missing = []
    for name, function in PUBLIC.items():
        if inspect.isfunction(function):
            text, signature = inspect.getdoc(function), inspect.signature(function)
            entries = re.findall(r"^\S.*(?=\n    )", text.partition("Parameters\n---")[2], re.M)
            described = {"self", *re.findall(r"\w+", " ".join(entries))}
            missing += [f"{name}: {argument}" for argument in signature.parameters if argument not in described]
            if signature.return_annotation not in (None, "None") and "Returns\n---" not in text:
                missing.append(f"{name}: Returns")
    assert not missing


@pytest.mark.parametrize("name", [name for name, x in PUBLIC.items() if ">>>" in (x.__doc__ or "")])
def test_examples_in_docstrings(name):
    names = {"bt": bt, "np": np, "stats": stats}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    assert not doctest.DocTestRunner().run(test).failed
