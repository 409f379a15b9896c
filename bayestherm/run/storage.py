"""The container of a run file: HDF5 arrays and one JSON header, written whole or not at all."""

from __future__ import annotations

import errno
import io
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

from ..arrays import Array

FORMAT = 1
SIGNATURE = b"\x89HDF\r\n\x1a\n"
OTHERS = "bt.read opens other samplers' files."


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, and not after hours of sampling, if no file can be written at `path`."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, f"{target} is a folder. Give the name of a file.")
    try:
        with tempfile.TemporaryFile(dir=target.parent, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {target.name} in {target.parent}: {error.strerror}.") from error


def write_whole(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    """Replace a file in one step, so that a kill, a full disk or an open reader leaves the earlier one whole."""
    target = Path(path).resolve()  # a link stays a link
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.is_file():
                with suppress(OSError):  # not every file system has permissions
                    shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(
            error.errno, f"Could not write {target}: {error.strerror}. Any earlier file is unchanged."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write(path: str | os.PathLike[str], header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    import h5py

    # Built in memory, because HDF5 handles a failing disk badly.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["bayestherm_format"] = FORMAT
        file.attrs["header"] = json.dumps(header, default=lambda x: x.tolist())
        for name, values in arrays.items():
            file.create_dataset(name, data=values, fletcher32=values.size > 1, track_times=False)
    write_whole(path, image.getbuffer())


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    import h5py

    arrays: dict[str, Array] = {}

    def collect(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[...]

    with open(path, "rb") as stream:  # a plain stream takes no HDF5 lock
        start, version = stream.read(len(SIGNATURE)), None
        try:
            with h5py.File(stream, "r") as file:
                version, contents = file.attrs.get("bayestherm_format"), ", ".join(map(str, islice(file, 5)))
                if isinstance(version, Integral) and int(version) <= FORMAT:
                    file.visititems(collect)
                    return json.loads(file.attrs["header"]), arrays
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise ValueError(f"{path} {_fault(start, version, error)}") from error
    if not isinstance(version, Integral):
        raise ValueError(
            f"{path} is not a bayestherm run file, but other HDF5 that holds {contents or 'nothing':.100}. {OTHERS}"
        )
    raise ValueError(f"{path} has format {version}, newer than the {FORMAT} of this release. Upgrade bayestherm.")


def _fault(start: bytes, version: Any, error: Exception) -> str:
    """Why a file that begins with these bytes could not be read. Only a run file, once opened, is called damaged."""
    if not start:
        return "is empty."
    if not SIGNATURE.startswith(start):
        return f"is not a bayestherm run file, which is HDF5. {OTHERS}"
    if version is not None:
        return f"is damaged ({error})."
    return f"is HDF5 that cannot be opened: it is truncated, or another program is still writing it ({error})."
