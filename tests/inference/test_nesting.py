import numpy as np
import pytest

from bayestherm.inference.nesting import weigh

FLOOR = -1e300


def perfect_run(log_l_of, rng, live=100, depth=12):
    """Exact nested sampling of a likelihood given as a function of the enclosed prior mass X."""
    log_x = -np.cumsum(rng.exponential(size=(live, 4 * depth)), 1)
    log_l, birth = [], []
    for thread in log_x:
        values = np.unique(log_l_of(np.exp(thread[: np.argmax(thread < -depth) + 1])))
        log_l += list(values)
        birth += [-np.inf, *values[:-1]]
    return np.array(log_l), np.array(birth)


def average(nesting, terms):
    return nesting.replicates.source.estimate(nesting.replicates.sums(np.exp(nesting.log_weight) * terms))


@pytest.mark.parametrize(
    ("log_l_of", "truth"),
    [
        (lambda x: -100 * x, 0.01),
        (lambda x: np.where(x < 0.1, np.log(20), 0), 2.9),
        (lambda x: np.where(x < 0.25, -100 * x, FLOOR), 0.01),
    ],
    ids=["smooth", "plateaus", "forbidden"],
)
def test_evidence_and_its_error(log_l_of, truth):
    pulls = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        log_l, birth = perfect_run(log_l_of, rng, live=200)
        z = average(weigh(log_l, rng, birth=birth), np.exp(log_l))
        pulls.append(np.log(z.value / truth) * z.value / z.error)
    assert abs(np.mean(pulls)) < 0.5
    assert 0.7 < np.std(pulls) < 1.3


def test_errors_include_the_scatter_within_a_contour():
    pulls = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        log_l, birth = perfect_run(lambda x: -100 * x, rng)
        nesting = weigh(log_l, rng, birth=birth)
        mean = average(nesting, np.exp(log_l) * rng.normal(size=len(log_l))) / average(nesting, np.exp(log_l))
        pulls.append(mean.value / mean.error)
    assert 0.75 < np.std(pulls) < 1.25


def test_births_and_a_live_count_agree_in_any_order():
    rng = np.random.default_rng(0)
    log_l, birth = perfect_run(lambda x: np.where(x < 0.25, -100 * x, FLOOR), rng, live=400)
    from_births, from_count = weigh(log_l, rng, birth=birth), weigh(log_l, rng, live=400)
    np.testing.assert_allclose(from_births.log_weight, from_count.log_weight)
    total = average(from_births, 1.0)
    assert total.value == pytest.approx(1) and total.error < 1e-5
    assert list(log_l[from_births.truncated]) == [log_l.max()]


@pytest.mark.parametrize("given", [{}, {"birth": [-np.inf, 5, 0]}, {"live": [2, 0, 1]}])
def test_what_is_no_nested_run_is_refused(given):
    with pytest.raises(ValueError, match="nested run"):
        weigh([0.0, 1.0, 2.0], np.random.default_rng(0), **given)
