"""What a table quotes, and whether its LaTeX compiles."""

import shutil
import subprocess

import numpy as np
import pytest
from exact import assert_within, run_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayestherm.priors import Parameter
from bayestherm.run import latex
from bayestherm.run.display import Cell, Table, probability
from bayestherm.run.summary import unwrap

HOSTILE = [
    *[
        r"\input{/no/such/file}",
        r"$\input{nothing}$",
        r"$\undefined$",
        "a_b^c",
        "50% & #1 ~{",
        "}",
        "$",
        "$$",
        "[x",
        "*",
    ],
    *[
        "$x^2^3$",
        "$x'^2_1_2$",
        "${$",
        "$}{$",
        r"$\frac{1}$",
        r"$x_\hat y$",
        r"$x^\ln$",
        "$a&b$",
        "$a%$",
        "^^5c",
        r"$\$",
    ],
    *[
        "Ω_m h²",
        "w₀ − wₐ",
        "ΛCDM",
        "名前",
        "é ø þ",
        "a\n\nb",
        "\0\x7f",
        "\\\\",
        "😀",
        r"\end{tabular}",
        r"$\mathrm$",
        "$é$",
    ],
]
FORMULAS = [r"$\Omega_\mathrm{m}$", r"$h\,r_{\rm d}$ [Mpc]", r"$\log_{10} \frac{M}{M_\odot}$", r"$\hat\theta'_{1}$"]


def summary_of(law, bounds=(-np.inf, np.inf), kind="continuous"):
    x = law.ppf(np.random.default_rng(0).permutation(20_000) / 20_000 + 1 / 40_000)
    return run_of(x[:, None], (Parameter("x", "$x$", kind, bounds),)).at().summary()


@pytest.mark.parametrize(
    ("law", "bounds", "text"),
    [
        (stats.norm(5.1645, 1.09), (-10, 20), "5.2 ± 1.1"),
        (stats.gamma(3), (0, np.inf), "2.7 +2.0 -1.3"),
        (stats.gamma(2), (0, np.inf), "1.68 +1.62 -0.97"),
        (stats.norm(0, 0.0999), (-np.inf, np.inf), "0.00 ± 0.10"),
        (stats.norm(2.1e-9, 3e-11), (0, 1), "2.100e-09 ± 3.0e-11"),
        (stats.halfnorm(), (0, 10), "< 1.96 (95%)"),
        (stats.truncnorm(-9, 0.5), (-9, 0.5), "> -1.82 (95%)"),
        (stats.truncnorm(-1.5, 9), (-1.5, 9), "0.08 +0.96 -0.87"),
        (stats.truncnorm(-2.6, 9), (-2.6, 9), "0.01 ± 0.99"),
        (stats.uniform(), (0, 1), "0.50 ± 0.34 (fills its prior)"),
    ],
)
def test_what_is_quoted(law, bounds, text):
    summary = summary_of(law, bounds)
    assert summary["x"].quoted().text == text
    assert text in repr(summary) and "sampling error" in repr(summary)
    assert latex.label(summary["x"].quoted().typeset).startswith("$")


def test_a_wall_that_only_the_wider_interval_meets():
    law = stats.truncnorm(-1.5, 9)
    assert summary_of(law, (-1.5, 9)).table().rows[0][2] == f"< {law.ppf(0.95):.2f}"


def test_tail_quantiles_have_true_errors():
    x = np.random.default_rng(1).normal(size=(4000, 60))
    found = run_of(x, tuple(Parameter(f"x[{i}]", "") for i in range(60))).at().summary()["x"]
    for estimate, level in {found.low95: 0.025, found.upper_limit: 0.95, found.high: 0.841345}.items():
        assert_within(estimate, np.full(60, stats.norm.ppf(level)), 0.1)
        assert 0.75 < np.std((estimate.value - stats.norm.ppf(level)) / estimate.error) < 1.3


def test_a_long_vector_is_printed_by_its_ends():
    names = ["mu", *(f"theta[{i}]" for i in range(40))]
    x = np.random.default_rng(2).normal(np.arange(41), 1, (500, 41))
    summary = run_of(x, tuple(Parameter(name, name) for name in names)).at().summary()
    assert summary["theta"].mean[3].value == summary["theta[3]"].mean.value
    assert [row[0] for row in summary.table().rows] == [*names[:4], "… 34 more", *names[-3:]]
    assert len(summary.table(full=True).rows) == 41
    with pytest.raises(KeyError):
        summary["thet"]


@pytest.mark.parametrize("modes", [[0.02], [6.2], [3.0], [1.0, 1.0, 1 + np.pi], [0.1, 0.1, 2.2, 4.3]])
def test_a_circle_is_cut_away_from_every_mode(modes):
    rng = np.random.default_rng(3)
    which = rng.integers(len(modes), size=5000)
    x = rng.normal(np.array(modes)[which], 0.15) % (2 * np.pi)
    moved = unwrap(x, np.full(5000, 1 / 5000), (0, 2 * np.pi))
    assert np.exp(1j * moved) == pytest.approx(np.exp(1j * x))
    assert all(moved[which == k].std() < 0.17 for k in range(len(modes)))
    assert -0.35 < moved[which == 0].mean() < 6


@pytest.mark.parametrize(
    ("log_p", "text"),
    [(-1000, "10^-434.3"), (np.log(0.25), "0.250"), (np.log(0.004), "0.0040"), (-1e-9, "1 − 10^-9.0")],
)
def test_no_probability_reads_as_certain(log_p, text):
    assert str(probability(log_p)) == text


def test_formulas_are_kept_and_everything_else_is_escaped():
    assert [latex.label(x).count("$") for x in FORMULAS] == [2] * len(FORMULAS)
    assert latex.label(r"$h\,r_d$ [Mpc]") == r"$h\,r_d$ {[}Mpc{]}"
    assert latex.escape("χ² -1.5e-3, a-1") == r"$\chi$\textsuperscript{2} $-$1.5e-3, a-1"
    assert not any("\\input" in latex.label(x) for x in HOSTILE)


PIECES = [*"${}^_'x2 \\&", r"\mathrm", r"\hat", r"\frac", r"\alpha", r"\ln", r"\rm", r"\,", r"\sqrt", "[", r"\ldots"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_table_compiles(tmp_path):
    texts = [*HOSTILE, *FORMULAS]

    @settings(max_examples=200, derandomize=True, database=None)
    @given(st.text(max_size=8), st.lists(st.sampled_from(PIECES), max_size=6))
    def collect(text, pieces):
        texts.extend([text, f"${''.join(pieces)}$"])

    collect()
    tables = [Table([x, "b"], [[Cell(x, x), x]] * 2, x, x).latex() + "\n\\clearpage" for x in texts]
    tables.append(summary_of(stats.gamma(3, scale=1e-12)).latex())
    source = "\n".join([r"\documentclass{article}\begin{document}\listoftables", *tables, r"\end{document}"])
    (tmp_path / "t.tex").write_text(source, encoding="ascii")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "t"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout[-600:]
