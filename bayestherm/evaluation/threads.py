"""One BLAS thread, so that rounding does not depend on the number of cores."""

from __future__ import annotations

import sys
import threading
from functools import lru_cache
from typing import Any

import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


def limit() -> Any:
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


def kernels() -> list[str]:
    """The processors that the BLAS libraries have chosen their code for."""
    return sorted({library.get("architecture") or "" for library in _libraries(len(sys.modules)).info()} - {""})


class _OneThread:
    """A context that may be nested or shared by threads. The last to leave restores the user's setting."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limits = limit()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limits.restore_original_limits()


one_thread = _OneThread()
