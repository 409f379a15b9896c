from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from parallel_runs import ENGINES, PRIORS, quick
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator, by_products
from bayestherm.likelihoods import bind, named


def with_by_products(x, factor=1.0):
    outer = x[..., :, None] * x[..., None, :]
    return -np.vecdot(x, x) / 2, {"sum": factor * x.sum(-1), "outer": outer, "positive": x > 0}


def counted(function=with_by_products, vectorized=True, **options):
    sizes = []
    return bt.Model(lambda x: sizes.append(x.size // 2) or function(x), PRIORS, vectorized, **options), sizes


def assert_right(run, factor=1.0):
    a, b = run.theta.T
    assert np.array_equal(run.derived["sum"], factor * (a + b)) and np.array_equal(run.derived["outer[0,1]"], a * b)
    assert np.array_equal(run.derived["positive[1]"], b > 0)


@pytest.mark.parametrize("engine", ENGINES)
def test_they_cost_no_call_and_change_no_point(engine, monkeypatch):
    monkeypatch.setattr(by_products, "IN_MEMORY", 1000)
    model, sizes = counted()
    run, plain = quick(model, engine), quick(counted(lambda x: with_by_products(x)[0])[0], engine)
    assert_right(run)
    assert len(run.derived) == 7 and sum(sizes) == run.calls == plain.calls and np.array_equal(run.theta, plain.theta)


def test_single_points_on_workers_and_in_the_file(tmp_path):
    def log_l(x):
        return -np.inf if x[0] > 2 else (-np.inf, {"outer": np.nan}) if x[0] < -2 else with_by_products(x)

    with ThreadPoolExecutor(2) as threads:
        quick(counted(log_l, vectorized=False)[0], executor=threads).save(tmp_path / "run.h5")
    run = bt.load(tmp_path / "run.h5")
    expected = np.where(run.log_l > -np.inf, run.theta.prod(1), np.nan)
    assert np.array_equal(run.derived["outer[1,0]"], expected, equal_nan=True)
    assert abs(run.at().summary()["positive[0]"].mean.value - 0.5) < 0.1


def test_a_checkpoint_keeps_them_and_knows_an_edit(tmp_path):
    path, (model, sizes) = tmp_path / "checkpoint", counted()
    run = quick(model, checkpoint=path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_right(quick(model, checkpoint=path))
    sizes.clear()
    assert_right(quick(model, checkpoint=path))
    assert sum(sizes) < min(run.calls, 700)
    for edited in (lambda x: with_by_products(x, 2.0), lambda x: with_by_products(x)[0]):
        with pytest.raises(ValueError, match="the by-product 'sum' differs"):
            quick(counted(edited)[0], checkpoint=path)


def test_random_ones_are_no_edit(tmp_path):
    rng = np.random.default_rng(0)
    model = counted(lambda x: (with_by_products(x)[0], {"replicate": rng.normal(x)}))[0]
    first, second = (quick(model, checkpoint=tmp_path / "checkpoint").derived["replicate[0]"] for _ in range(2))
    assert np.array_equal(first, second)


def test_an_extension_inherits_them_unless_they_were_edited():
    run = quick(counted()[0])
    same = bt.extend(run, precision=0.01)
    edited = bt.extend(run, model=counted(lambda x: with_by_products(x, 2.0))[0], precision=0.01)
    assert_right(same)
    assert_right(edited, 2.0)
    assert same.calls + len(run.theta) / 2 < edited.calls <= same.calls + len(run.theta) + 50


def test_they_come_with_the_gradient_too():
    assert_right(quick(counted(value_and_grad=lambda x: (with_by_products(x), -x))[0]))
    with pytest.raises(ValueError, match=r"must return \(\(ln L, by-products\), gradient\)"):
        quick(counted(value_and_grad=lambda x: (with_by_products(x)[0], -x))[0])


def test_a_sum_passes_on_by_products_and_gradients():
    def first(x):
        return -x[0] * x[1], {"x": x}

    def second(x):
        return np.sin(x[:, 0])

    first.value_and_grad = lambda x: (first(x), -x[::-1])
    second.value_and_grad, second.vectorized = lambda x: (second(x), np.cos(x)), True
    priors = {"a": stats.norm(), "b": stats.norm(), "c": 2.0}
    likelihood = bind([named(first, ["c", "b"]), named(second, ["a"]), named(second, ["b"])], priors)
    assert likelihood([0, 0, 2])[1]["x"].tolist() == [2, 0]
    z = np.random.default_rng(0).normal(size=(5, 2))
    assert np.allclose(Evaluator(bt.Model(likelihood, priors)).points_and_gradients(z)[1], np.cos(z) - [0, 2])
    assert np.array_equal(bt.Model(likelihood, priors).evaluate(z, gradient=True).extras["x"][:, 1], z[:, 1])
    with pytest.raises(ValueError, match="Two of the likelihoods"):
        (named(first, ["a", "b"]) + named(first, ["b", "a"]))([0, 0])


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        (lambda x: {"a": x[:, 0]}, "names of their own, not 'a'"),
        (lambda x: {"note": ["fine"] * len(x)}, "real numbers or arrays"),
        (lambda x: {"mean": x.mean()}, "a row for each"),
        (lambda x: {"some": np.zeros((len(x), 1 + (x[0, 0] > 0)))}, "keep one shape"),
        (lambda x: {"image": np.zeros((len(x), 200, 200))}, "10,000 numbers"),
    ],
)
def test_mistakes_are_named(extras, message):
    with pytest.raises(ValueError, match=message):
        quick(counted(lambda x: (-np.vecdot(x, x), extras(x)))[0])


def test_a_pipeline_reports_them(tmp_path):
    (tmp_path / "fit.py").write_text("def log_l(x):\n    return -x[0] ** 2 / 2, {'powers': x[0] ** [1, 2]}\n")
    (tmp_path / "fit.toml").write_text(
        "precision = 0.1\nlam = [1, 1]\nlearning = false\ncorner = ['x', 'powers[1]']\n"
        "[likelihood]\nname = 'fit.py:log_l'\nparameters = ['x']\n"
        "[parameters]\nx = { prior = 'uniform', low = -9, high = 9 }\n"
    )
    bt.pipeline.run(tmp_path / "fit.toml", out=tmp_path / "out")
    run = bt.load(next((tmp_path / "out").glob("*.h5")))
    assert np.allclose(run.derived["powers[1]"], run.theta[:, 0] ** 2)
    assert "powers[1]" in (tmp_path / "out" / "summary.json").read_text()
