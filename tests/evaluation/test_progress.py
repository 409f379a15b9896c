import re
import sys
from types import SimpleNamespace

import pytest
from parallel_runs import quick, touchy

from bayestherm.evaluation import progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def run_for(clock, seconds, wanted, replayed=0):
    with progress.Progress(wanted, "calls") as display:
        display.describe("sampling", -4.2, replayed + 10 * seconds)
        display.advance(replayed, replayed=True)
        for _ in range(seconds):
            clock.now += 1
            display.advance(10)


def test_a_log_gets_few_whole_lines(clock, capsys):
    run_for(clock, 3600, True, replayed=50_000)
    log = capsys.readouterr().err
    assert "\r" not in log and log.isascii() and 60 < len(log.splitlines()) < 70
    assert "sampling: 50,640 of about 86,000 calls, ln Z = -4.20 [01:04, 58:56 left]\n" in log
    assert log.endswith("done: 86,000 calls, ln Z = -4.20 [1:00:00]\n")


def test_by_default_only_long_runs_in_a_terminal_show(clock, capsys, monkeypatch):
    run_for(clock, 100, None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run_for(clock, 1, None)
    run_for(clock, 100, False)
    assert capsys.readouterr().err == ""
    run_for(clock, 100, None)
    shown = capsys.readouterr().err
    assert shown.count("\r") > 90 and shown.count("\n") == 1


def test_the_last_line_has_the_result(capsys):
    run = quick(touchy(), progress=True)
    printed = capsys.readouterr()
    calls, log_z = re.search(r"done: (\S+) calls, ln Z = (\S+) \+- ", printed.err).groups()
    assert (calls, log_z, printed.out) == (f"{run.calls:,}", f"{run.at().log_z.value:.3f}", "")
