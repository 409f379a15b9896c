import errno
import os

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayestherm.run import storage

HEADER, ARRAYS = {"calls": 12345, "engine": "adaptive"}, {"points/log_l": np.arange(500.0), "one": np.ones(1)}


@pytest.fixture
def path(tmp_path):
    storage.write(tmp_path / "run.h5", HEADER, ARRAYS)
    return tmp_path / "run.h5"


def test_a_full_disk_leaves_the_earlier_file_and_no_other(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"run\.h5: No space left.*unchanged"):
        storage.write(path, {}, {})
    assert storage.read(path)[0] == HEADER and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_an_unwritable_folder(path):
    path.parent.chmod(0o500)
    try:
        for attempt in (lambda: storage.check_writable(path), lambda: storage.write(path, {}, {})):
            with pytest.raises(PermissionError, match=r"run\.h5"):
                attempt()
    finally:
        path.parent.chmod(0o700)
    assert storage.read(path)[0] == HEADER


def test_saving_keeps_links_and_permissions(path):
    (link := path.with_name("link.h5")).symlink_to(path)
    path.chmod(0o600)
    storage.write(link, {"calls": 1}, {})
    assert link.is_symlink() and storage.read(path)[0] == {"calls": 1} and path.stat().st_mode & 0o777 == 0o600


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()

    @given(st.integers(0, len(whole) - 1))
    def check(size):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated" if size else "empty"):
            storage.read(path)

    check()


def test_a_changed_number_is_noticed(path):
    path.write_bytes(path.read_bytes().replace(np.float64(321).tobytes(), np.float64(123).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        storage.read(path)


@pytest.mark.parametrize("name", ["mcmc", b"\xff\xfe"])
@pytest.mark.parametrize("userblock", [0, 512])
def test_another_programs_file_is_not_called_damaged(path, name, userblock):
    with h5py.File(path, "w", userblock_size=userblock) as file:
        file.create_group(name)
    with pytest.raises(ValueError, match="but other HDF5 that holds"):
        storage.read(path)
