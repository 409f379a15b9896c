import numpy as np
import pytest
from scipy import special

from bayestherm.priors import Parameter
from bayestherm.run import ensembles
from bayestherm.run.record import Record, Support
from bayestherm.run.reliability import TRUNCATED_SHARE, UNEXPLORED, Verdict, pareto_k
from bayestherm.run.replicates import Bootstrap, Jackknife

SIZE = 1500


def replicates(kind, rng):
    edges = np.r_[0, np.sort(rng.integers(SIZE, size=15)), SIZE]
    return {
        "parts": Jackknife(edges),
        "fitted parts": Jackknife(edges, rng.uniform(0.9, 1.1, SIZE)),
        "resamples": Bootstrap((rng.exponential(size=(SIZE, 16)) - 1).astype(np.float32)),
    }[kind]


@pytest.mark.parametrize("block", [2**16, 2**11])
@pytest.mark.parametrize("kind", ["parts", "fitted parts", "resamples"])
def test_moments_taken_in_tiles_equal_the_plain_sums(kind, block, monkeypatch):
    monkeypatch.setattr(ensembles, "BLOCK", block)
    rng = np.random.default_rng(0)
    x = rng.normal(size=SIZE)
    log_l, log_prior = np.where(x > -2, -(x**2) / 2, -np.inf), -np.abs(x) / 5
    record = Record(
        parameters=(Parameter("x", "x"),),
        theta=x[:, None],
        log_l=log_l,
        log_prior=log_prior,
        log_weight=x**2 / 2,
        replicates=replicates(kind, rng),
        support=Support(()),
        engine="",
        truncated=x > 3.2,
    )
    T, lam, J = rng.lognormal(size=150), rng.lognormal(size=150), rng.normal(0, 2, (150, 1))
    states = ensembles.Ensembles(record, T, lam, J, False)
    moments = states.moments()

    exponent = (lam[:, None] * np.where(x > -2, log_l, 0) + log_prior + J * x) / T[:, None]
    weight = special.softmax(np.where(x > -2, exponent + record.log_weight, -np.inf), 1)
    gap, sums = exponent - np.vecdot(weight, exponent)[:, None], record.replicates.sums
    variance = sums(weight * gap**2) / sums(weight) - (sums(weight * gap) / sums(weight)) ** 2
    share = np.maximum(weight.max(1), (weight * gap**2).max(1) / np.maximum(variance[:, 0], 1) / 2)
    good = (1 / np.vecdot(weight, weight) >= 100) & (share <= 0.025) & (weight @ record.truncated <= TRUNCATED_SHARE)
    good &= weight.argmax(1) != exponent.argmin(1)
    assert 20 < good.sum() < 130
    heavy = np.array([pareto_k(row) for row in weight]) > np.where(T > 1, 0.5, UNEXPLORED.largest_k)
    assert np.array_equal((moments.verdict == Verdict.SOUND)[~heavy], good[~heavy])
    assert np.all(moments.verdict[~good] != Verdict.SOUND)
    assert np.allclose(moments.variance[good], variance[good], rtol=1e-4)
    assert np.allclose(
        (moments.mean + states.offset[:, None])[good], (sums(weight * exponent) / sums(weight))[good], atol=1e-4
    )
    assert np.allclose((moments.log_z - moments.log_z[:, :1])[good], np.log(sums(weight)[good]), atol=1e-5)
