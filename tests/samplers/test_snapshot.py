import numpy as np
import pytest
from click.testing import CliRunner
from exact import assert_within, box, box_log_z, unit_gaussian
from parallel_runs import digest, quick, touchy

import bayestherm as bt
from bayestherm.cli import main
from bayestherm.evaluation import journal


def test_a_look_during_the_run_disturbs_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "WRITE_SECONDS", -1)
    path, seen, looks = tmp_path / "job.journal", [], []

    def hook(x):
        seen.append(len(x))
        if len(seen) % 10 == 0:
            looks.append((sum(seen), bt.peek(path), CliRunner().invoke(main, ["peek", str(tmp_path)])))

    run = quick(touchy(hook), checkpoint=path)
    assert digest(run) == digest(quick(touchy())) and looks
    for calls, look, shown in looks:
        assert look.calls < calls and look.names == ("a", "b") and look.age < 60
        assert shown.exit_code == 0 and f"{look.calls:,}" in shown.output
    look = bt.peek(path)
    theta, log_l = look.points()
    assert len(theta) == look.calls > run.calls - 60 and np.allclose(log_l, unit_gaussian(theta))
    assert list(look.best.values()) == theta[log_l.argmax()].tolist() and look.best_log_l == log_l.max()
    assert look.stage and look.settings["seed"] == 1
    assert digest(look.run(touchy())) == digest(run)


def test_the_run_so_far(tmp_path):
    path = tmp_path / "checkpoint"
    run = bt.sample(box(2), "emcee", 1, lam=1, precision=0.03, checkpoint=path)
    whole = path.read_bytes()
    assert_within(bt.peek(path).log_z, box_log_z(2), 0.1)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.warns(bt.ReliabilityWarning, match="the end of the checkpoint"):
        early = bt.peek(path).run(box(2))
    assert early.calls < run.calls and path.read_bytes() == whole[: len(whole) // 2]
    assert_within(early.at().log_z, box_log_z(2), 0.1)
    path.write_bytes(whole[: whole.index(b"}\n") + 100])
    assert "none yet" in repr(bt.peek(path))
    with pytest.warns(bt.ReliabilityWarning, match="Look again later"):
        assert bt.peek(path).run(box(2)).fault


def test_what_is_no_checkpoint(tmp_path):
    assert "holds no checkpoint" in CliRunner().invoke(main, ["peek", str(tmp_path)]).output
    for content, message in [("", "is empty"), ("x,y\n", "not a bayestherm checkpoint")]:
        (tmp_path / "file").write_text(content)
        with pytest.raises(ValueError, match=message):
            bt.peek(tmp_path / "file")
