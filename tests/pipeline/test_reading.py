"""Pipeline files: every kind of prior, files as people save them, and faults with their place."""

import numpy as np
import pytest
from scipy import stats

from bayestherm.pipeline.reading import bundled, read

PLUGIN = """
import numpy as np
def log_l(theta): return -0.5 * np.sum(theta**2)
def first(theta): return theta[0]
def root(u): return np.sqrt(u)
def ramp(x): return np.log(2 * x[:, 0])
def broken(): return 1 / 0
"""
CLEAN = """seed = 3
engines = ["dynesty"]
T = [
    0.5,
    4,
]

[likelihood]
name = "plugin.py:log_l"

[parameters]
a = { prior = "uniform", low = -3, high = 2, label = 'α' }
b = 1.5
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)

    def of(text, encoding="utf-8"):
        (tmp_path / "p.toml").write_bytes(text.encode(encoding))
        return read(tmp_path / "p.toml").settings

    return of


def with_prior(line):
    return f'[likelihood]\nname = "plugin.py:log_l"\n[parameters]\n{line}'


@pytest.mark.parametrize("name", bundled())
def test_bundled_pipelines_are_valid(name):
    assert read(name).settings.title


@pytest.mark.parametrize(
    ("table", "x", "density", "bounds"),
    [
        ('prior = "uniform", low = 2, high = 6', 3, 1 / 4, (2, 6)),
        ('prior = "Log-Uniform", low = 1, high = 100', 10, 1 / (10 * np.log(100)), (1, 100)),
        ('prior = "normal", mean = 1, sd = 2', 0, stats.norm.pdf(0, 1, 2), (-np.inf, np.inf)),
        ('prior = "normal", mean = 1, sd = 2, low = 1', 2, 2 * stats.norm.pdf(2, 1, 2), (1, np.inf)),
        ('prior = "periodic", low = -1, high = 1', 0, 1 / 2, (-1, 1)),
        ('prior = "integer", low = 1, high = 4', 4, 1 / 4, (1, 4)),
        ('prior = "improper", low = 0, power = -1', 5, 1 / 5, (0, np.inf)),
        ('prior = "scipy.stats.gamma", a = 2, scale = 3', 3, np.exp(-1) / 3, (0, np.inf)),
        ('prior = "custom", transform = "plugin.py:root", log_density = "plugin.py:ramp"', 0.3, 0.6, None),
    ],
)
def test_each_prior_has_the_density_that_it_reads_as(settings, table, x, density, bounds):
    prior = settings(with_prior(f"x = {{ {table} }}")).model.prior
    assert np.exp(prior.log_density(np.array([[x]], dtype=float))) == pytest.approx(density)
    assert bounds is None or prior.parameters[0].bounds == pytest.approx(bounds)


def test_a_joint_prior_lists_its_names(settings):
    line = (
        '"a, b" = { prior = "multivariate_normal", mean = [0, 1], covariance = [[2, 1], [1, 2]], label = ["A", "B"] }'
    )
    prior = settings(with_prior(line)).model.prior
    assert [(p.name, p.label) for p in prior.parameters] == [("a", "A"), ("b", "B")]
    assert prior.log_density(np.array([[0.0, 1.0]])) == pytest.approx(-np.log(2 * np.pi * np.sqrt(3)))


def test_likelihoods_add_by_name_whatever_the_order_of_the_priors(settings):
    model = settings(
        '[[likelihood]]\nname = "plugin.py:first"\nparameters = ["b", "a"]\n'
        '[[likelihood]]\nname = "plugin.py:log_l"\nparameters = "a"\n'
        '[parameters]\na = { prior = "normal", mean = 0, sd = 1 }\nb = 7\n[derived]\nc = "plugin.py:first"'
    ).model
    assert model.log_l(np.array([[2.0]])) == pytest.approx(7 - 2)
    assert model.call(model.derived["c"], np.array([[2.0], [3.0]])) == pytest.approx([2, 3])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "# My analysis\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("seed", "SEED").replace("[param", "[Param").replace("T =", "t =").replace("dynesty", "Dynesty"),
        CLEAN.replace('prior = "uniform", low', 'Prior = "UNIFORM", Low').replace('["dynesty"]', '"dynesty"'),
    ],
)
def test_a_file_saved_another_way_means_the_same(settings, saved):
    clean, other = settings(CLEAN), settings(saved)
    assert (other.seed, other.engines, other.T) == (3, ("dynesty",), (0.5, 4))
    assert other.model.prior.parameters == clean.model.prior.parameters
    assert other.model.prior.fixed == {"b": 1.5}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sede", r"line 1, sede: Unknown key 'sede'. Did you mean 'seed'"),
        ("seed = 3", "seed = 3\nSeed = 4", "given twice"),
        ("seed = 3", 'analysis = "modle"', r"line 1, analysis: .*Did you mean 'model'"),
        ("dynesty", "dinesty", r"line 2, engines: .*Did you mean 'dynesty'"),
        ("0.5,", "2,", r"line 3, T: .*must include 1"),
        ("0.5,", "0,", r"line 3, T: T must be above 0"),
        ("plugin.py", "plugn.py", r"line 8, likelihood: .*plugin.py"),
        (":log_l", ":logl", r"line 8, likelihood: .*Did you mean 'log_l'"),
        (":log_l", ":broken", r"line 8, likelihood: ZeroDivisionError"),
        ("plugin.py:log_l", "union12", "Did you mean 'union21'"),
        ("plugin.py:log_l", "union21", r"line 11, parameters: No likelihood takes 'a'"),
        ("uniform", "unifrom", r"line 12, parameters.a.prior: .*Did you mean 'uniform'"),
        ("high = 2", "high = -4", r"line 12, parameters.a: low = -3 must be less than high = -4"),
        ("high = 2", "high = inf", r"parameters.a.high: .*finite"),
        (", high = 2", "", r"line 12, parameters.a.high: This is required"),
        ("low = -3, high = 2", "loc = -3, scale = 5", r"Unknown key 'loc'.*low, high"),
        ('"uniform", low = -3, high = 2', '"scipy.stats.uniform", loc = 0, scale = 1', "easily taken for the ends"),
        ('"uniform", low = -3, high = 2', '"scipy.stats.gama", a = 1', "Did you mean 'gamma'"),
        ('"uniform", low = -3, high = 2', '"scipy.stats.gamma", a = -1', r"line 12, parameters.a: .*must be valid"),
        ("b = 1.5", "b = [0, 1]", r"line 13, parameters.b: \[0, 1\] is not a prior"),
        ("b = 1.5", "[derived]\nc = 'plugin.py:ramp'", r"line 14, derived.c: It raised IndexError"),
        ("b = 1.5", "b = nan", r"line 13, parameters.b.*finite"),
        ("b = 1.5", "b = 1,5", r"not valid TOML.*line 13.*decimal points"),
        ("b = 1.5", "b = 1\nseed = 'x'", r"line 14, parameters.seed: 'x' is not a prior"),
        ("seed = 3", "My analysis", r"not valid TOML.*line 1.*# before a remark"),
        ("seed = 3", 'corner = ["aa"]', r"line 1, corner: .*Did you mean 'a'"),
        ("b = 1.5", "[sampler.dynesty]\nprecison = 1", r"line 14, sampler.dynesty.precison: .*mean 'precision'"),
        ("b = 1.5", "[sampler.emcee]\nmax_calls = -1", r"line 14, sampler.emcee.max_calls: .*greater than 0"),
    ],
)
def test_a_fault_is_reported_with_its_place(settings, old, new, message):
    with pytest.raises(ValueError, match=message):
        settings(CLEAN.replace(old, new))


def test_other_encodings_and_huge_files_are_refused_by_name(settings):
    with pytest.raises(ValueError, match="not UTF-8"):
        settings(CLEAN, "utf-16")
    with pytest.raises(ValueError, match="larger than 1 MB"):
        settings(CLEAN + "#" * 2**20)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('tension = "lcdm"', 'tension = "lcmd"', "tension: .*Did you mean 'lcdm'"),
        ('cosmology = "wcdm"', 'cosmolgy = "wcdm"', r"models.wcdm.*Did you mean 'cosmology'"),
        ("\nwa =", "\nw_a =", r"models.w0wa.*needs a prior.*wa"),
        ("\nwa =", "\nh = 0.7\nwa =", r"parameters.h: No model takes this"),
        ('prior = "uniform", low = 50', 'prior = "improper", low = 50', "needs proper priors"),
    ],
)
def test_faults_in_a_comparison(settings, old, new, message):
    with pytest.raises(ValueError, match=message):
        settings(bundled()["dark_energy"].read_text(encoding="utf-8").replace(old, new))
