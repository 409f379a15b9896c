import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from benchmarks.real_problems import PROBLEMS, SYNTHETIC
from exact import outside
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator, OutOfCalls, gradient_check
from bayestherm.evaluation.safeguards import Safeguards

PRIORS = {
    "scale": stats.lognorm(0.5),
    "fixed": 2.0,
    "x": bt.Conditional(lambda scale: stats.norm(0, scale), size=3),
    "w": stats.dirichlet([2, 3, 4]),
}
WEIGHTS = np.arange(1.0, 9.0)
Z = np.random.default_rng(0).normal(size=(4, 40, 6))


def both(theta):
    return np.sin(theta) @ WEIGHTS, np.cos(theta) * WEIGHTS


def with_gradient(function=both, priors=PRIORS, vectorized=True, plain=None, **options):
    return bt.Model(plain or (lambda x: function(x)[0]), priors, vectorized, value_and_grad=function, **options)


def differences(model, z, step=1e-6):
    evaluator, shifts = Evaluator(model), step * np.eye(z.shape[1])
    return np.array([evaluator.points(z + h).log_l - evaluator.points(z - h).log_l for h in shifts]).T / (2 * step)


def check(model):
    """The calls that the checks before sampling take."""
    evaluator = Evaluator(model)
    Safeguards(evaluator, 0.01).before()
    return evaluator.probes


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_gradient_is_by_z_and_costs_one_call(vectorized):
    model = with_gradient(vectorized=vectorized)
    evaluator = Evaluator(model, max_calls=79)
    points, gradient = evaluator.points_and_gradients(Z[0])
    assert model.has_gradient and evaluator.calls == 40
    assert np.array_equal(points.log_l, Evaluator(model).points(Z[0]).log_l)
    assert np.allclose(gradient, differences(model, Z[0]), atol=1e-6)
    with pytest.raises(OutOfCalls):
        evaluator.points_and_gradients(Z[1])


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_gradient_by_name(vectorized):
    matrix = np.arange(9.0).reshape(3, 3)

    def by_name(p):
        log_l = p["a"] * p["fixed"] + np.sin(p["x"]).sum(-1) + (matrix * p["R"] ** 2).sum((-1, -2))
        return log_l, {"a": p["fixed"], "fixed": p["a"], "x": np.cos(p["x"]), "R": 2 * matrix * p["R"]}

    priors = {"a": stats.norm(), "unused": stats.norm(), "fixed": 3.0, "x": bt.Vector(stats.norm(), 1), "R": bt.LKJ(3)}
    model = with_gradient(by_name, priors, vectorized, named=True)
    assert np.allclose(Evaluator(model).points_and_gradients(Z[0])[1], differences(model, Z[0]), atol=1e-6)


def test_it_is_zero_where_it_means_nothing():
    results = [(-1.0, [1, 2]), (-np.inf, [1, 2]), (-1.0, [1, np.inf]), (np.nan, [1, 2]), (-np.inf, None), -np.inf]
    priors = {"x": bt.Vector(stats.norm(), 2)}
    model = with_gradient(lambda x: results[int(x[0])], priors, False, nan_is_zero=True, constraint=lambda x: x[0] < 6)
    evaluator = Evaluator(model)
    points, gradient = evaluator.points_and_gradients(np.arange(7.0).repeat(2).reshape(7, 2))
    assert points.log_l.tolist() == [-1, -np.inf, -1] + [-np.inf] * 4
    assert gradient.tolist() == [[1, 2]] + [[0, 0]] * 6 and evaluator.calls == 6
    assert evaluator.points_and_gradients(np.full((1, 2), 7.0))[1].tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: both(x)[0], "must return the pair"),
        (lambda x: (both(x)[0], both(x)[1][:, 1:]), r"shape \(40, 7\) instead of \(40, 8\)"),
        (lambda x: (both(x)[0], {"scal": x[:, 0]}), "Did you mean 'scale'"),
        (lambda x: (both(x)[0] * np.nan, both(x)[1]), "NaN at scale = "),
    ],
)
def test_a_wrong_result_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        Evaluator(with_gradient(function)).points_and_gradients(Z[0])


def test_small_batches_stay_whole():
    sizes = []
    Evaluator(with_gradient(lambda x: sizes.append(len(x)) or both(x))).points_and_gradients(Z[:2].reshape(80, 6))
    assert sizes == [80]


def walk(model, steps=4, **options):
    """Each batch depends on the last one's gradients."""
    z = np.random.default_rng(0).normal(size=(140, model.prior.dim))
    with Evaluator(model, **options) as evaluator:
        for _ in range(steps):
            z = z + 0.01 * evaluator.points_and_gradients(z)[1] + 1e-3 * evaluator.points(z).log_l[:, None]
    return z


def wide(hook=lambda x: None, slope=1.0):
    def function(x):
        hook(x)
        return -np.vecdot(x, x) / 2, -slope * x + 1e-13 * len(x)

    return with_gradient(function, {"s": stats.expon(), "z": bt.Vector(stats.norm(), 60)})


def test_workers_and_checkpoints_change_nothing(tmp_path):
    expected, path, sizes = walk(wide()), tmp_path / "checkpoint", []
    with ThreadPoolExecutor(2) as threads:
        assert np.array_equal(walk(wide(), executor=threads), expected)
    assert np.array_equal(walk(wide(), checkpoint=path), expected)
    whole = path.read_bytes()
    assert len(whole) < 1.1 * 4 * 3 * expected.nbytes  # z twice and one gradient a step
    for share in (0.2, 0.33, 0.6, 0.95):
        path.write_bytes(whole[: int(share * len(whole))])
        assert np.array_equal(walk(wide(), checkpoint=path), expected)
    assert np.array_equal(walk(wide(lambda x: sizes.append(len(x))), checkpoint=path), expected)
    assert sum(sizes) <= 2 * 102
    with pytest.raises(ValueError, match="another run: the gradient differs"):
        walk(wide(slope=1.1), checkpoint=path)


@pytest.mark.parametrize("name", [*SYNTHETIC, "schools_centred", "sonar", "seeds", "radon_centred", "volatility"])
def test_right_gradients_pass_at_a_fixed_cost(name):
    if name not in SYNTHETIC:
        outside("real")
    assert check(PROBLEMS[name].model(gradient=True)) == 8 + gradient_check.CALLS


@pytest.mark.parametrize(
    "function",
    [
        lambda x: both(x.astype(np.float32).astype(float)),
        lambda x: ((both(x)[0] + 1e5).astype(np.float32), both(x)[1]),
        lambda x: (both(x)[0] + 1e12, both(x)[1]),
        lambda x: (both(x)[0] + 1e-4 * np.sin(1e9 * x[:, 0]), both(x)[1]),  # a solver's error
        lambda x: (-np.abs(np.sin(300 * x)).sum(1), -300 * np.cos(300 * x) * np.sign(np.sin(300 * x))),
    ],
)
def test_rounding_and_kinks_raise_no_alarm(function):
    check(with_gradient(function))


@pytest.mark.parametrize(("index", "factor"), [(0, 1.05), (1999, 1.05), (777, 0.0), (1234, -1.0), (5, np.nan)])
def test_one_wrong_entry_in_2000_is_named(index, factor):
    parts = PROBLEMS["normals2000"].parts

    def wrong(x):
        log_l, gradient = parts.value_and_grad(x)
        gradient[:, index] *= factor
        return log_l, gradient

    with pytest.warns(bt.ReliabilityWarning, match=rf"∂ ln L/∂x\[{index}\] is"):
        assert check(with_gradient(wrong, parts.priors)) < 130


def test_the_check_looks_for_points_where_the_likelihood_is_not_zero():
    def wrong(x):
        return np.where(x[:, 0] > 0.7, -x[:, 0], -np.inf), np.ones(x.shape)

    with pytest.warns(bt.ReliabilityWarning, match="∂x is 1 where finite differences give -1"):
        check(with_gradient(wrong, {"x": stats.norm()}))


@pytest.mark.parametrize("other", [lambda x: both(x)[0] + 0.01, lambda x: -both(x)[0]])
def test_another_value_is_refused(other):
    with pytest.raises(ValueError, match="must be the same function"):
        bt.sample(with_gradient(plain=other))


def test_a_value_that_differs_only_at_the_posterior_gives_no_result():
    def peak(x):
        return -50 * (x[:, 0] - 3) ** 2, -100 * (x - 3)

    model = with_gradient(peak, {"x": stats.norm()}, plain=lambda x: peak(x)[0] + 0.05 * (x[:, 0] > 2.5))
    with warnings.catch_warnings(action="ignore"):
        run = bt.sample(model, seed=1, lam=1, precision=0.1)
    assert "must be the same function" in run.fault and np.isnan(run.at(quiet=True).log_z.value)


def test_the_limit_on_parameters():
    with pytest.raises(ValueError, match=r"up to 200 .* up to 10,000"):
        bt.sample(bt.Model(np.sum, {"x": bt.Vector(stats.norm(), 201)}))
    with pytest.raises(ValueError, match="not 10,001"):
        bt.sample(with_gradient(priors={"x": bt.Vector(stats.norm(), 10_001)}))
