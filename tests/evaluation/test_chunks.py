import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parallel_runs import PRIORS, touchy

import bayestherm as bt
from bayestherm.evaluation import Evaluator, OutOfCalls, chunks


def sizes_of_calls(count, chunk_size=None, **options):
    sizes = []
    model = touchy(lambda x: sizes.append(len(x)))
    model.log_likelihood.chunk_size = chunk_size
    with Evaluator(model, **options) as evaluator:
        evaluator.log_l(np.zeros((count, 2)))
    return sizes


@given(st.integers(0, 3000), st.integers(2, 40))
def test_values_do_not_depend_on_the_workers(count, workers):
    theta = np.random.default_rng(count).normal(size=(count, 2))
    with ThreadPoolExecutor(2) as threads, Evaluator(touchy(), executor=threads, workers=workers) as evaluator:
        assert np.array_equal(evaluator.log_l(theta), Evaluator(touchy()).log_l(theta))
        assert evaluator.calls == count


def test_chunks_and_their_number_grow_together():
    assert sizes_of_calls(15) == [15]
    assert sizes_of_calls(300) == [75] * 4
    assert sizes_of_calls(4800) == [300] * 16
    assert max(sizes_of_calls(10**6)) <= chunks.CHUNK


def test_a_likelihood_may_choose_its_chunks():
    assert sizes_of_calls(300, chunk_size=1000) == [300]
    assert sizes_of_calls(300, chunk_size=1) == [1] * 300
    assert sizes_of_calls(300, chunk_size=100) == [100] * 3
    with pytest.raises(ValueError, match="chunk_size"):
        sizes_of_calls(300, chunk_size=0)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_slow_task_hands_back_what_it_has_not_begun(monkeypatch, vectorized):
    monkeypatch.setattr(chunks, "TASK_SECONDS", (1.0, 0.0005))
    seen = []

    def log_l(x):
        seen.append(np.atleast_2d(x)[:, 0])
        time.sleep(0.001)
        return x[..., 0]

    model, theta = bt.Model(log_l, PRIORS, vectorized), np.arange(200.0).reshape(-1, 2)
    assert len(chunks.Functions(model)(("", theta[:3], [0, 1, 2, 3]))) == 1
    seen.clear()
    with ThreadPoolExecutor(3) as threads, Evaluator(model, executor=threads) as evaluator:
        assert np.array_equal(evaluator.log_l(theta), theta[:, 0])
    assert sorted(np.concatenate(seen)) == list(theta[:, 0])


@pytest.mark.parametrize("progress", [False, True])
def test_limits_and_zeros(progress):
    values = np.array([np.nan, -1e300, -np.inf, 2.0])
    model = bt.Model(lambda x: values[int(x[0])], PRIORS, nan_is_zero=True)
    with Evaluator(model, max_calls=8, progress=progress) as evaluator:
        theta = np.arange(4.0).repeat(2).reshape(4, 2)
        assert list(evaluator.log_l(theta)) == [-np.inf, -np.inf, -np.inf, 2.0]
        assert [evaluator.log_l(row[None])[0] for row in theta[:3]] == [-np.inf] * 3
        with pytest.raises(OutOfCalls):
            evaluator.log_l(theta[:2])
        assert (evaluator.calls, evaluator.calls_left, evaluator.nans) == (7, 1, 2)
