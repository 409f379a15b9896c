import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import loky
import numpy as np
import psutil
import pytest
import threadpoolctl
from exact import assert_within, box_log_z
from parallel_runs import ENGINES, PRIORS, command, digest, output, quick, touchy

import bayestherm as bt
from bayestherm.evaluation import Evaluator, cluster, spread


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def expected():
    return digest(quick(touchy()))


@pytest.mark.parametrize("engine", ENGINES)
def test_one_seed_gives_one_result_on_any_workers(engine):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert len({digest(quick(touchy(), engine, workers=workers)) for workers in (0, 1, 2)}) == 1
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_a_heavy_closure_goes_to_each_worker_once(tmp_path):
    def unpack(array):
        with open(tmp_path / "loaded", "a") as file:
            print(os.getpid(), file=file)
        return array

    class Heavy:
        array, pickled = np.zeros(10**6), 0

        def __getitem__(self, index):
            return self.array[index]

        def __reduce__(self):
            Heavy.pickled += 1
            return unpack, (self.array,)

    class Scales(loky.ProcessPoolExecutor):
        def submit(self, *arguments):
            sent.append(sum(len(x) for x in arguments if isinstance(x, bytes)))
            return super().submit(*arguments)

    heavy, sent = Heavy(), []
    model = bt.Model(lambda x: heavy[0] - 0.5 * x @ x, PRIORS, derived={"zero": lambda x: heavy[1]})
    with Scales(2) as executor:
        assert_within(quick(model, precision=0.02, executor=executor).at().log_z, box_log_z(2), 0.03)
        assert executor.submit(abs, -1).result() == 1
    workers = (tmp_path / "loaded").read_text().split()
    assert Heavy.pickled == 1 and len(workers) == len(set(workers)) >= 1
    assert sum(size > 8e6 for size in sent) <= 8 < len(sent) / 4


def test_blas_has_one_thread_everywhere_and_is_left_as_it_was(expected):
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2), loky.ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "2"}) as theirs:
        before = blas_threads()
        for how in ({}, {"workers": 2}, {"executor": theirs}):
            assert spread(blas_threads, range(4), **how) == [{1}] * 4
        with Evaluator(touchy()):
            assert digest(quick(touchy())) == expected
            assert blas_threads() == {1}
        assert blas_threads() == before


def test_spread_keeps_order_and_uses_other_processes():
    offset = 3
    results = spread(lambda task: (task() + offset, os.getpid()), [lambda i=i: i for i in range(30)], workers=2)
    assert [value for value, _ in results] == list(range(3, 33))
    assert os.getpid() not in {pid for _, pid in results}
    assert spread(abs, [], workers=2) == []


def test_derived_parameters_use_the_workers():
    run = quick(touchy(derived={"pid": lambda x: np.full(len(x), os.getpid())}), workers=2)
    assert os.getpid() not in run.derived["pid"]


def test_threads_need_no_pickling_and_processes_give_advice(expected):
    lock = threading.Lock()
    model = touchy(lambda x: lock.locked())
    with ThreadPoolExecutor(2) as threads:
        assert digest(quick(model, executor=threads)) == expected
    with pytest.raises(TypeError, match=r"cannot be sent to workers.*lock"):
        quick(model, workers=2)


def test_errors_in_workers_name_the_point():
    theta = np.arange(100.0).reshape(-1, 2)
    for log_l, error in [
        (lambda x: 1 / int(x[0] - 14), bt.LikelihoodError),
        (lambda x: np.nan if x[0] == 14 else 0, ValueError),
    ]:
        with Evaluator(bt.Model(log_l, PRIORS), workers=2) as evaluator:
            with pytest.raises(error, match=r"at a = 14\.0, b = 15\.0"):
                evaluator.log_l(theta)
            assert len(evaluator.log_l(theta[10:])) == 40


def test_a_dead_worker_is_a_clear_error_and_the_run_continues(tmp_path, expected):
    parent, fuse = os.getpid(), tmp_path / "fuse"
    fuse.touch()

    def crash(x):
        if os.getpid() != parent and fuse.exists() and (np.abs(x) < 0.2).all(1).any():
            os._exit(1)

    with pytest.raises(bt.LikelihoodError, match="A worker died"):
        quick(touchy(crash), workers=2, checkpoint=tmp_path / "checkpoint")
    fuse.unlink()
    assert digest(quick(touchy(crash), workers=2, checkpoint=tmp_path / "checkpoint")) == expected


def test_workers_never_use_another_version_of_a_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source, theta = tmp_path / "edited_likelihood.py", np.zeros((9, 2))
    for level in ("1.0", "2.25"):
        source.write_text(f"LEVEL = {level}\ndef log_l(x):\n    return LEVEL\n")
        monkeypatch.delitem(sys.modules, source.stem, raising=False)
        module = import_module(source.stem)
        assert set(Evaluator(bt.Model(module.log_l, PRIORS), workers=2).log_l(theta)) == {float(level)}
    module.LEVEL = 3.0
    with pytest.raises(ValueError, match=r"A worker finds ln L = 2\.25 where this process finds 3"):
        Evaluator(bt.Model(module.log_l, PRIORS), workers=2).log_l(theta)


@pytest.mark.parametrize(
    "how", [{"workers": -2}, {"workers": 1.5}, {"workers": 10**6}, {"executor": 4}, {"checkpoint": True}]
)
def test_bad_choices_are_named(how):
    with pytest.raises((TypeError, ValueError), match=next(iter(how))):
        quick(touchy(), **how)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_leaves_no_worker_and_no_lock(tmp_path, interrupt):
    def start():  # a shell ignores Ctrl-C in what it runs in the background
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with subprocess.Popen(command("endless", tmp_path), stderr=subprocess.DEVNULL, preexec_fn=start) as job:
        try:
            wait_until(lambda: job.poll() is not None or len(list(tmp_path.glob("[0-9]*"))) == 2)
            workers = [psutil.Process(int(file.name)) for file in tmp_path.glob("[0-9]*")]
            with pytest.raises(OSError, match="in use by another job"):
                quick(touchy(), checkpoint=tmp_path / "run.checkpoint")
            job.send_signal(interrupt)
            job.wait(120)
        finally:
            job.kill()
    quick(touchy(), checkpoint=tmp_path / "run.checkpoint")
    wait_until(lambda: all(map(gone, workers)))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None}
    file = str(tmp_path_factory.getbasetemp() / "scheduler.json")
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "scheduler_file": file}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as made, made.get_client() as client:
        yield client


def test_dask_by_address_and_by_file(dask, expected):
    with cluster(dask=dask.scheduler.address) as executor:
        assert digest(quick(touchy(), executor=executor)) == expected
    with cluster(dask=dask.cluster.scheduler.scheduler_file) as executor:
        assert os.getpid() not in spread(lambda _: os.getpid(), range(3), executor=executor)
    assert len(set(spread(lambda _: os.urandom(8), [0] * 5, executor=dask.get_executor()))) == 5


def test_a_killed_dask_worker_changes_nothing(dask, tmp_path, expected):
    parent, fuse = os.getpid(), tmp_path / "fuse"
    fuse.touch()

    def crash(x):
        if os.getpid() != parent and (np.abs(x) < 0.2).all(1).any():
            try:
                fuse.unlink()
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    assert digest(quick(touchy(crash), executor=dask)) == expected
    assert not fuse.exists()


def test_mpi(expected):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    result = output([mpiexec, "-n", "3", *command("under_mpi")])
    assert result["digest"] == expected and set(result["ranks"]) <= {1, 2}


def test_choices_of_cluster(tmp_path):
    with cluster() as executor:
        assert executor is None
    with pytest.raises(ValueError, match="not both"), cluster(tmp_path / "scheduler.json", mpi=True):
        pass
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "0.1s"})
    with impatient, pytest.raises(FileNotFoundError, match="scheduler file"), cluster(tmp_path / "misspelt.json"):
        pass
