"""What the figures show is checked against exact answers, by reading it back from the axes."""

import matplotlib as mpl
import numpy as np
import pytest
from exact import run_of, split, split_exact
from matplotlib import pyplot as plt
from scipy import stats

import bayestherm as bt
from bayestherm.plots import density
from bayestherm.plots.style import text
from bayestherm.priors import Parameter


@pytest.fixture(autouse=True)
def no_global_change():
    plt.figure()  # the first figure settles the backend
    before = dict(mpl.rcParams)
    yield
    plt.close("all")
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("correlation", [0, -0.995])
def test_contours_hold_what_they_claim(correlation):
    rng, covariance = np.random.default_rng(1), [[1, correlation], [correlation, 1]]
    grid = bt.plots.corner(run_of(rng.multivariate_normal([0, 0], covariance, 20_000)), gaussian=True)
    fresh = rng.multivariate_normal([0, 0], covariance, 20_000)
    posterior, gaussian = grid[1, 0].collections[-1].get_paths(), [line.get_path() for line in grid[1, 0].lines[::-1]]
    for paths in (posterior, gaussian):
        assert [path.contains_points(fresh).mean() for path in paths] == pytest.approx([0.95, 0.68], abs=0.03)


@pytest.mark.parametrize(
    ("law", "span"),
    [
        (stats.Uniform(a=0, b=1), (0, 1)),
        (stats.truncate(stats.Normal(mu=-30, sigma=5.5), lb=0), (0, 6)),
        (stats.Mixture([stats.Normal(mu=-4, sigma=1), stats.Normal(mu=4, sigma=0.3)]), (-8, 6)),
    ],
)
def test_densities_keep_walls_and_narrow_modes(law, span):
    x = law.sample(20_000, rng=np.random.default_rng(2))
    cells = density.smooth(x[None], np.full(len(x), 1 / len(x)), [span], len(x))
    exact = np.diff(law.cdf(np.linspace(*span, density.BINS + 1)))
    assert np.abs(cells - exact).max() < 0.1 * exact.max()


def test_a_spike_at_a_wall_is_kept():
    x = stats.loguniform(0.01, 10).rvs(20_000, random_state=2)
    cells = density.smooth(x[None], np.full(len(x), 1 / len(x)), [(0.01, 10)], len(x))
    assert cells[:5].sum() == pytest.approx(stats.loguniform(0.01, 10).cdf(0.01 + 9.99 * 5 / density.BINS), abs=0.05)


def test_every_kind_of_parameter():
    rng = np.random.default_rng(3)
    phase, count, date = (
        rng.vonmises(0, 20, 4000) % (2 * np.pi),
        rng.binomial(2, 0.5, 4000),
        rng.normal(2459e3, 1e-4, 4000),
    )
    parameters = (
        Parameter("phase", r"$\phi$", "periodic", (0, 2 * np.pi)),
        Parameter("count", r"$\bad{$", "discrete", (0, 2)),
        Parameter("date", "<b>&"),
    )
    derived = {"constant": np.ones(4000), "patchy": np.where(count, phase, np.nan), "none": np.full(4000, np.nan)}
    grid = bt.plots.corner(run_of(np.c_[phase, count, date], parameters, derived=derived), gaussian=True)
    grid[0, 0].figure.canvas.draw()
    assert np.abs(grid[0, 0].get_xlim()).max() < 1.2  # one peak across the seam, and not two halves
    assert [bar.get_height() for bar in grid[1, 1].patches] == pytest.approx([0.25, 0.5, 0.25], abs=0.03)
    assert grid[-1, 2].get_xlabel() == "<b>& − 2459000  [$10^{-4}$]"


def test_many_parameters_get_marginals_and_no_whole_corner():
    run = run_of(np.random.default_rng(4).normal(np.arange(16), 1, (2000, 16)))
    with pytest.raises(ValueError, match="marginals"):
        bt.plots.corner(run, run.names)
    with pytest.raises(ValueError, match="Did you mean 'x12'"):
        bt.plots.corner(run, ["xx12"])
    assert [np.mean(ax.get_xlim()) for ax in bt.plots.marginals(run)] == pytest.approx(range(16), abs=0.4)


def test_a_curve_on_given_axes_has_the_exact_values_and_gaps_beyond_the_run():
    T, (_, mine) = np.array([1e-9, 0.5, 1, 10]), plt.subplots()
    state = bt.sample(split(), seed=1, T=(0.5, 10)).at(T, quiet=True)
    assert bt.plots.curve(state, "log_z", ax=mine) is mine
    drawn = mine.lines[0].get_ydata()
    assert np.isnan(drawn[0]) and drawn[1:] == pytest.approx(split_exact(T[1:], 1)["log_z"], abs=0.1)
    with pytest.raises(ValueError, match="Did you mean 'entropy'"):
        bt.plots.curve(state, "entrophy")


def test_a_band_is_one_standard_error():
    ax = bt.plots.band([0, 1], bt.Estimate.quoted([1, 1], 0.25))
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0.75, 1.25}


@pytest.mark.parametrize("label", [r"$\bad{$", "$5 and $_", "a$", "_x", "$x^$", "<b>&", r"$\alpha$ costs \$5"])
def test_any_label_can_be_drawn(label):
    ax = bt.plots.band([0, 1], [0, 1], label=text(label))
    (entry,) = ax.legend().get_texts()
    assert entry.get_window_extent().width > 0
    assert text(r"$\Omega_m$") == r"$\Omega_m$"


@pytest.mark.parametrize("function", [lambda x: 7 - 3 * x, np.exp, np.square])
def test_a_function_of_one_parameter_gives_a_line(function):
    x = np.random.default_rng(5).normal(size=(20_000, 1))
    panel = bt.plots.corner(run_of(x, derived={"y": function(x[:, 0])}))[1, 0]
    assert not panel.collections
    for line, half_width in zip(panel.lines, stats.norm.isf([0.16, 0.025]), strict=True):
        along, y = line.get_data()
        assert y == pytest.approx(function(along), abs=0.01, nan_ok=True)
        assert [np.nanmin(along), np.nanmax(along)] == pytest.approx([-half_width, half_width], abs=0.1)


def named_run(theta, names, **kinds):
    return run_of(theta, tuple(Parameter(name, name, *kinds.get(name, ())) for name in names))


def test_the_outer_contour_is_smooth():
    for seed in range(5):
        panel = bt.plots.corner(run_of(np.random.default_rng(seed).normal(size=(2000, 2))))[1, 0]
        radius = np.hypot(*panel.collections[-1].get_paths()[0].vertices.T)
        assert radius.mean() == pytest.approx(stats.rayleigh.ppf(0.95), abs=0.12) and radius.std() < 0.1


def test_truths_and_runs_with_different_parameters():
    rng, circle = np.random.default_rng(6), {"phase": ("periodic", (0, 360))}
    small = named_run(rng.normal([10, 345], 2, (1000, 2)), ["a", "phase"], **circle)
    large = named_run(rng.normal([10, 5, 50], 2, (1000, 3)) % 360, ["a", "phase", "b"], **circle)
    grid = bt.plots.corner({"small": small, "large": large}, truths={"phase": 350, "b": 80})
    assert [len(grid[i, 0].collections) for i in (1, 2)] == [4, 2]
    assert np.ptp(grid[1, 1].get_xlim()) < 45
    low, high = grid[2, 1].get_xlim()
    ((x, y),) = grid[2, 1].lines[-1].get_xydata()
    assert (x % 360, y) == (350, 80) and low < x < high and grid[2, 1].get_ylim()[1] > 80
    assert bt.plots.corner(small, truths=[9, None])[1, 0].lines[0].get_xdata() == [9, 9]
    for truths, message in [([1], "one truth for each"), ({"aa": 1}, "Did you mean 'a'"), ({"a": [1, 2]}, "needs 1")]:
        with pytest.raises(ValueError, match=message):
            bt.plots.corner(small, truths=truths)


def test_many_numbered_names_are_drawn_as_a_vector():
    means = np.zeros(498)
    means[[6, 300]] = 5, -5
    names = [*(f"b_{i + 1}" for i in range(498)), "mu", "tau"]
    run = named_run(np.random.default_rng(0).normal([*means, 0, 1], 1, (400, 500)), names)
    assert [ax.get_xlabel() for ax in bt.plots.corner(run, most=4)[-1]] == ["b_7", "b_301", "mu", "tau"]
    *single, series = bt.plots.marginals(run)
    assert len(single) == 2 and series.lines[0].get_xdata()[[0, -1]].tolist() == [1, 498]


def test_a_hierarchy_of_500():
    rng, names = np.random.default_rng(7), [*(f"theta[{i}]" for i in range(498)), "mu", "tau"]
    means = rng.permutation(498)
    run = named_run(rng.normal([*means, 0, 1], 1, (400, 500)), names)
    labels = [ax.get_xlabel() for ax in bt.plots.corner(run, most=4)[-1]]
    assert labels == [*(f"theta[{i}]" for i in sorted([means.argmin(), means.argmax()])), "mu", "tau"]
    *single, vector = bt.plots.marginals(run, truths={"theta": means})
    assert len(single) == 2 and vector.lines[0].get_ydata() == pytest.approx(means, abs=0.3)
    assert vector.lines[1].get_ydata().tolist() == means.tolist()
