"""Merging runs of one model."""

from dataclasses import replace

import numpy as np
import pytest
from exact import assert_within, box, split, split_exact, unit_gaussian
from scipy import stats

import bayestherm as bt
from bayestherm.run.record import Support
from bayestherm.run.replicates import Bootstrap, Jackknife

MODEL = split()
POSTERIOR = Support((((1.0, 1.0), (1.0, 1.0)),))


def drawn(seed, size=1600, sd=1.5, centre=1.8, parts=32, model=MODEL):
    """A run of plain importance sampling. With no parts, its replicates are a bootstrap."""
    rng = np.random.default_rng(seed)
    theta = rng.normal(centre, sd, (size, 1))
    changes = (rng.poisson(size=(size, 50)) - 1).astype(np.float32)
    return bt.Run(
        parameters=model.prior.parameters,
        theta=theta,
        log_l=model.log_l(theta),
        log_prior=model.prior.log_density(theta),
        log_weight=0.5 * ((theta[:, 0] - centre) / sd) ** 2 + np.log(sd * np.sqrt(2 * np.pi) / size),
        replicates=Jackknife(np.linspace(0, size, parts + 1).astype(int))
        if parts
        else Bootstrap(changes - changes.mean(0)),
        support=POSTERIOR,
        engine="drawn",
        seed=seed,
        calls=size,
        derived={"twice": 2 * theta[:, 0]},
    )


@pytest.mark.parametrize("parts", [(32, 32, 32), (0, 0, 0), (32, 16, 0)])
def test_merged_errors_are_smaller_and_honest(parts):
    exact, pulls, gains = split_exact(1, 1), [], []
    for seed in range(0, 120, 3):
        runs = [drawn(seed + i, 800 * (i + 1), parts=own) for i, own in enumerate(parts)]
        state = bt.merge(runs).at()
        pulls.append([(getattr(state, key).value - exact[key]) / getattr(state, key).error for key in exact])
        gains.append(state.log_z.error / runs[2].at().log_z.error)
    assert np.abs(np.mean(pulls, 0)).max() < 0.5
    assert np.std(pulls, 0) == pytest.approx(np.ones(3), abs=0.3)
    assert np.mean(gains) == pytest.approx(np.sqrt(0.5), abs=0.05)


def test_runs_of_two_engines_merge_and_are_saved(tmp_path):
    runs = [bt.sample(MODEL, seed=1, lam=1, precision=0.05), bt.sample(MODEL, "dynesty", seed=1, precision=0.1)]
    bt.merge(runs).save(tmp_path / "run.h5")
    merged = bt.load(tmp_path / "run.h5")
    assert merged.engine == "adaptive + dynesty" and merged.calls == runs[0].calls + runs[1].calls
    for key, value in split_exact(1, 1).items():
        assert_within(getattr(merged.at(), key), value, 0.05)


def test_merging_in_steps_gives_the_same_points():
    a, b, c = map(drawn, range(3))
    merged = bt.merge([bt.merge([a, b]), c])
    assert np.array_equal(merged.derived["twice"], 2 * merged.theta[:, 0])
    assert_within(merged.at().log_z, split_exact(1, 1)["log_z"], 0.01)
    with pytest.raises(ValueError, match="share a seed or points"):
        bt.merge([merged, b])


def test_a_state_that_only_one_run_reaches_is_nan(tmp_path):
    """The narrow run adds next to nothing far away, and the wide run's weights look sound there."""
    wide = drawn(1, 30_000, sd=12)
    bt.merge([wide, drawn(2, 30_000, sd=1)]).save(tmp_path / "run.h5")
    assert wide.at(J=10).supported
    with pytest.warns(bt.ReliabilityWarning, match="merged disagree"):
        log_z = bt.load(tmp_path / "run.h5").at(J=[0, 10]).log_z
    assert np.isnan(log_z.value).tolist() == [False, True]


def test_runs_in_different_modes_are_refused():
    model = box(1, lambda x: unit_gaussian((np.abs(x) - 5) / 0.3))
    with pytest.raises(ValueError, match=r"the mean of x0 is -[45].* in run 1"):
        bt.merge([drawn(1, sd=0.4, centre=5, model=model), drawn(2, sd=0.4, centre=-5, model=model)])


EDITED = bt.Model(lambda x: unit_gaussian(x - 2) - (x[:, 0] > 4), {"x": stats.norm(0, 3)}, vectorized=True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (drawn(1, size=3200), "share a seed"),
        (drawn(2, model=box(1)), "has the parameters"),
        (drawn(2, model=EDITED), "Run 1 was made with another model"),
        (replace(drawn(2), normalised=False), "MCMC chain"),
        (replace(drawn(2), fault="it ran out."), "Leave out run 1"),
        (replace(drawn(2), support=Support((((2.0, 3.0), (1.0, 1.0)),))), "no state in common"),
    ],
)
def test_what_cannot_be_merged_is_named(other, message):
    with pytest.raises(ValueError, match=message):
        bt.merge([drawn(1), other], model=MODEL)
