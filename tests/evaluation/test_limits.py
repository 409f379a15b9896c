from types import SimpleNamespace

import numpy as np
import pytest
from exact import assert_within, box, box_log_z, unit_gaussian

import bayestherm as bt
from bayestherm.evaluation import Evaluator, OutOfCalls, chunks, evaluator


@pytest.fixture
def slow(monkeypatch):
    """A model whose every point takes one second, by a clock that nothing else moves."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(evaluator, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def log_l(x):
        clock.now += len(x)
        return unit_gaussian(x)

    return box(1, log_l)


def test_the_limit_that_ended_the_run_is_named(slow):
    assert Evaluator(slow).time_left == np.inf
    with Evaluator(slow, max_calls=5000, max_time=60) as calls:
        calls.log_l(np.zeros((59, 1)))
        assert calls.time_left == 1 and calls.limit == "max_calls = 5,000"
        calls.log_l(np.zeros((1, 1)))
        with pytest.raises(OutOfCalls):
            calls.log_l(np.zeros((1, 1)))
        assert calls.calls == 60 and calls.limit == "max_time = 60 s"


def test_a_long_batch_is_cut_short_and_its_checkpoint_continues(slow, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "TASK_SECONDS", (0, 0))
    theta, slow.log_likelihood.chunk_size = np.linspace(0, 1, 50)[:, None], 1
    with Evaluator(slow, max_time=20, checkpoint=tmp_path / "c") as calls, pytest.raises(OutOfCalls):
        calls.log_l(theta)
    assert calls.calls == 20
    with Evaluator(slow, max_time=55, checkpoint=tmp_path / "c") as calls:
        assert np.array_equal(calls.log_l(theta), unit_gaussian(theta))


@pytest.mark.parametrize(("engine", "seconds"), [("emcee", 60_000), ("dynesty", 5000)])
def test_max_time_ends_with_the_result_so_far(slow, engine, seconds, monkeypatch):
    monkeypatch.setattr("bayestherm.samplers.nested.MOST_LIVE", 200)
    with pytest.warns(bt.ReliabilityWarning, match=f"stopped at max_time = {seconds} s"):
        run = bt.sample(slow, engine, 1, lam=1, precision=0.001, max_time=seconds)
    assert_within(run.at().log_z, box_log_z(1), 0.15)


@pytest.mark.parametrize("engine", ["adaptive", "emcee", "dynesty"])
def test_too_little_time_gives_no_number(slow, engine):
    with pytest.warns(bt.ReliabilityWarning, match="max_time = 30 s ran out"):
        run = bt.sample(slow, engine, 1, max_time=30)
    assert np.isnan(run.at(quiet=True).log_z.value)


def test_a_generator_is_a_seed():
    generator = np.random.default_rng(5)
    seeds = [Evaluator(box(1), seed=seed).seed for seed in (generator, generator, np.random.default_rng(5))]
    assert seeds[0] == seeds[2] != seeds[1]
    run = bt.sample(box(1), seed=generator, lam=1, precision=0.3)
    assert np.array_equal(bt.sample(box(1), seed=run.seed, lam=1, precision=0.3).theta, run.theta)
