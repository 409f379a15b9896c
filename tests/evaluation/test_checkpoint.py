import errno
import os
import platform
import signal
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parallel_runs import CHECKS, ENGINES, FEW_CHECKS, PRIORS, PROBES, command, digest, output, quick, touchy
from scipy import stats

import bayestherm as bt
from bayestherm.evaluation import Evaluator, chunks, journal

Z = np.random.default_rng(0).normal(size=(4, 50, 2))


class Counter:
    """Counts the points evaluated, and presses Ctrl-C after `limit` of them."""

    def __init__(self, limit=np.inf):
        self.points, self.limit = 0, limit

    def __call__(self, x):
        if self.points >= self.limit:
            raise KeyboardInterrupt
        self.points += len(np.atleast_2d(x))


@pytest.fixture(autouse=True)
def few_checks(monkeypatch):
    for setting in FEW_CHECKS:
        monkeypatch.setattr(*setting)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def evaluate(path, batches=Z, model=None, **options):
    """The points, and how many were evaluated and not replayed, the checkpoint's few probes included."""
    counter = Counter()
    with Evaluator(model or touchy(counter, chunk_size=1), checkpoint=path, **options) as evaluator:
        return [evaluator.points(z) for z in batches], counter.points


def test_sigkill_at_any_moment_changes_nothing(tmp_path):
    report = output(command("killed_often", tmp_path))
    assert tuple(report) == ENGINES
    for result in report.values():
        assert set(result["statuses"]) == {-signal.SIGKILL}
        assert result["same"] and result["earlier file kept"] and result["evaluated"] <= CHECKS


@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c_loses_little_and_the_seed_is_remembered(path, engine, monkeypatch):
    monkeypatch.setattr(chunks, "TASK_SECONDS", (0, 0))
    monkeypatch.setattr("secrets.randbits", lambda _: 7)
    whole = quick(touchy(), engine, seed=7)
    first, second = Counter(whole.calls // 2), Counter()
    with pytest.raises(KeyboardInterrupt):
        quick(touchy(first), engine, seed=None, checkpoint=path)
    monkeypatch.setattr("secrets.randbits", lambda _: 8)
    run = quick(touchy(second), engine, seed=None, checkpoint=path)
    assert digest(run) == digest(whole) and run.seed == 7
    assert first.points + second.points <= whole.calls + CHECKS


def test_a_long_batch_is_on_disk_before_it_ends(path, monkeypatch):
    monkeypatch.setattr(chunks, "TASK_SECONDS", (0, 0))
    monkeypatch.setattr(journal, "WRITE_SECONDS", -1)
    sizes = []
    evaluate(path, Z[:1], touchy(lambda x: sizes.append(path.stat().st_size), chunk_size=1))
    assert len(sizes) == 50 and (np.diff(sizes) > 0).all()


def test_derived_parameters_are_kept_too(path):
    counter = Counter()
    model = touchy(derived={"half": lambda x: counter(x) or np.where(x[:, 0] > 0, x[:, 0], np.nan)})
    first = quick(model, checkpoint=path)
    assert digest(quick(model, checkpoint=path)) == digest(first)
    assert counter.points <= len(first.theta) + CHECKS


def test_an_edited_derived_parameter_is_computed_afresh_and_costs_no_sampling(path, caplog):
    quick(touchy(), checkpoint=path)
    for factor in (2, 3):
        counter = Counter()
        run = quick(touchy(counter, derived={"sum": lambda x, factor=factor: factor * x[:, 0]}), checkpoint=path)
        assert np.array_equal(run.derived["sum"], factor * run.theta[:, 0])
        assert counter.points <= CHECKS and not caplog.text


def test_a_file_cut_or_damaged_anywhere_gives_the_same_values(path):
    expected, _ = evaluate(path)
    whole = path.read_bytes()
    start = whole.index(b"}\n") + 2

    @given(st.integers(start, len(whole) - 1), st.sampled_from(["cut", "zeros", "flipped"]))
    def check(place, damage):
        tails = {"cut": b"", "zeros": bytes(500), "flipped": bytes([whole[place] ^ 1]) + whole[place + 1 :]}
        path.write_bytes(whole[:place] + tails[damage])
        assert all(np.array_equal(a.log_l, b.log_l) for a, b in zip(evaluate(path)[0], expected, strict=True))
        assert evaluate(path)[1] <= PROBES

    check()


def test_rounding_keeps_the_work(path):
    expected, _ = evaluate(path)
    found, evaluated = evaluate(path, Z * (1 + 1e-9))
    assert evaluated <= PROBES
    for a, b in zip(found, expected, strict=True):
        assert np.array_equal(a.z, b.z) and np.array_equal(a.theta, b.theta) and np.array_equal(a.log_l, b.log_l)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 kernel")
def test_another_processor_keeps_the_work(path):
    log_z = quick(touchy(), checkpoint=path).at().log_z.value
    result = output(command("with_checkpoint", path), OPENBLAS_CORETYPE="Nehalem")
    assert result["evaluated"] <= CHECKS and result["log_z"] == pytest.approx(log_z, abs=1e-6)


@pytest.mark.parametrize("scale", [1.0, 1e-8])
def test_a_replay_that_diverges_uses_no_wrong_value_and_loses_nothing(path, scale, caplog):
    first, second = scale * Z, scale * Z
    second[1, 7] += 0.1 * scale
    evaluate(path, first)
    found, evaluated = evaluate(path, second)
    for points, z in zip(found, second, strict=True):
        assert np.array_equal(points.z, z) and np.array_equal(
            points.log_l, Evaluator(touchy(chunk_size=1)).points(z).log_l
        )
    assert 1 <= evaluated <= 1 + PROBES and "departs from its checkpoint at batch 2" in caplog.text
    assert evaluate(path, first)[1] <= PROBES


def other_priors(**priors):
    return {"model": bt.Model(touchy().log_likelihood, PRIORS | priors, True)}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed = 1 there, but 2 here"),
        ({"engine": "emcee"}, "engine = adaptive there, but emcee here"),
        ({"precision": 0.2}, "precision = 0.3 there, but 0.2 here"),
        ({"T": (1, 2)}, "ranges of"),
        ({"max_calls": 10**5}, "max_calls"),
        ({"model": touchy(shift=1e-4)}, "likelihood or its data differ.* at a = "),
        (other_priors(b=stats.uniform(-10, 20.001)), "prior of b"),
        (other_priors(b=bt.Periodic(-10, 10)), "periodic"),
        (other_priors(b=1.0), "fixed values"),
        (other_priors(c=stats.norm()), "parameters"),
    ],
)
def test_another_run_is_refused_by_name(path, change, named):
    quick(touchy(), checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=named):
        quick(**{"model": touchy(), "checkpoint": path} | change)
    assert path.read_bytes() == before


def test_a_huge_constant_hides_no_change_of_data(path):
    evaluate(path, model=bt.Model(lambda x: 1e9 - x @ x, PRIORS))
    with pytest.raises(ValueError, match="data differ"):
        evaluate(path, model=bt.Model(lambda x: 1e9 - x @ x + 0.01 * x[0], PRIORS))


def test_single_precision_is_no_change_of_data(path):
    model = bt.Model(lambda x: -np.sum(x**2, 1) * (1 + 1e-6 * len(x)), PRIORS, True)
    batches = [np.tile(Z[0], (20, 1))]
    assert np.array_equal(evaluate(path, batches, model)[0][0].log_l, evaluate(path, batches, model)[0][0].log_l)


def test_another_starting_run_is_refused(path):
    run = quick(touchy())
    evaluate(path, settings={"start": run})
    evaluate(path, settings={"start": run})
    with pytest.raises(ValueError, match="the run given as start"):
        evaluate(path, settings={"start": replace(run, theta=run.theta + 0.1)})


def test_a_larger_budget_continues(path):
    """Values may be reused from a batch of another size, so only a likelihood that ignores that keeps every bit."""
    counter = Counter()
    model = bt.Model(lambda x: counter(x) or -0.5 * x @ x, PRIORS)
    whole = quick(model)
    with warnings.catch_warnings(action="ignore", category=bt.ReliabilityWarning):
        short = quick(model, max_calls=int(0.9 * whole.calls), checkpoint=path)
    counter.points = 0
    assert digest(quick(model, checkpoint=path)) == digest(whole)
    assert short.calls > 100 and counter.points < whole.calls - short.calls / 2


def test_a_mended_likelihood_continues(path):
    def log_l(x, hole):
        return hole if np.array_equal(x, bad) else -x @ x

    bad = Evaluator(touchy()).points(Z[2]).theta[3]
    with pytest.raises(ValueError, match="NaN"):
        evaluate(path, model=bt.Model(lambda x: log_l(x, np.nan), PRIORS))
    assert evaluate(path, model=bt.Model(lambda x: log_l(x, -np.inf), PRIORS))[0][2].log_l[3] == -np.inf


def test_a_full_disk_is_a_clear_error_and_the_run_continues(path, monkeypatch):
    whole, write, counter = quick(touchy(), checkpoint=path), os.write, Counter()
    room = path.stat().st_size // 2
    path.unlink()

    def limited(descriptor, content):
        if (left := room - os.fstat(descriptor).st_size) <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, content[:left])

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"checkpoint.*No space left.*continues"):
        patch.setattr(os, "write", limited)
        quick(touchy(), checkpoint=path)
    assert digest(quick(touchy(counter), checkpoint=path)) == digest(whole) and counter.points < whole.calls


def test_a_bad_place_is_found_before_sampling(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "missing" / "checkpoint", tmp_path / "file" / "checkpoint"):
        with pytest.raises(OSError, match=r"is a folder|Cannot write"):
            quick(touchy(Counter(0)), checkpoint=place)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"z mu\n0.1 38\n", "not a bayestherm"),
        (journal.MAGIC + b'1\n{"di', "damaged"),
        (journal.MAGIC + b"99\n", "newer"),
    ],
)
def test_other_files_are_left_alone(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        evaluate(path)
    assert path.read_bytes() == content


def test_two_jobs_cannot_share_a_path(path, monkeypatch):
    monkeypatch.setattr(journal, "LOCK_SECONDS", 0)
    path.touch()
    (link := path.with_name("link")).symlink_to(path)
    with Evaluator(touchy(), checkpoint=path) as evaluator:
        evaluator.points(Z[0])
        with pytest.raises(OSError, match="in use"):
            evaluate(link)
    assert evaluate(link, Z[:1])[1] <= PROBES


def test_all_parameters_fixed(path):
    model = bt.Model(lambda x: -x @ x, {"a": 1.0, "b": 2.0})
    assert [bt.sample(model, checkpoint=path).at().log_z.value for _ in range(2)] == [pytest.approx(-5)] * 2


def test_an_extension_continues(path, monkeypatch):
    monkeypatch.setattr(chunks, "TASK_SECONDS", (0, 0))
    run = quick(touchy())
    whole = bt.extend(run, T=(1, 5), precision=0.01)
    first, second = Counter((whole.calls - run.calls) // 2), Counter()
    with pytest.raises(KeyboardInterrupt):
        bt.extend(run, model=touchy(first), T=(1, 5), precision=0.01, checkpoint=path)
    with pytest.raises(ValueError, match="another run"):
        quick(touchy(), T=(1, 5), precision=0.01, checkpoint=path)
    assert digest(bt.extend(run, model=touchy(second), T=(1, 5), precision=0.01, checkpoint=path)) == digest(whole)
    assert first.points + second.points <= whole.calls - run.calls + CHECKS
