"""A line of progress: redrawn in a terminal or notebook, and appended now and then to a log."""

from __future__ import annotations

import shutil
import sys
import time
from contextlib import suppress

from ..run.estimate import Estimate

DELAY = 2.0  # seconds; shorter runs stay quiet unless asked
REDRAW = 0.2
LONGEST_GAP = 60.0  # between lines of a log


class Progress:
    """`wanted` is None to show progress only where someone is watching."""

    def __init__(self, wanted: bool | None, unit: str, total: float | None = None) -> None:
        self.live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.on = self.live if wanted is None else bool(wanted)
        self.unit, self.total, self.stage = unit, total, ""
        self.log_z: Estimate | float | None = None
        self.count = self.replayed = self.width = 0
        self.shown = bool(wanted)
        self.start = time.monotonic()
        self.due = self.start + (0 if wanted and self.live else DELAY)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self.on and self.shown and (self.count or not failure):
            self.stage, self.total = ("stopped", None) if failure else ("done", self.count)
            self._write(last=True)

    def describe(self, stage: str, log_z: Estimate | float | None, total: float | None) -> None:
        """ln Z and the total stay until they are given anew."""
        self.stage, self.total = stage, total if total is not None and total < float("inf") else self.total
        self.log_z = self.log_z if log_z is None else log_z

    def advance(self, count: int, replayed: bool = False) -> None:
        self.count += count
        self.replayed += count * replayed
        if self.on and (now := time.monotonic()) >= self.due:
            self.due = now + (REDRAW if self.live else min(max(now - self.start, DELAY), LONGEST_GAP))
            self.shown = True
            self._write()

    def _line(self) -> str:
        from tqdm import tqdm

        elapsed, known = time.monotonic() - self.start, self.total and self.total > self.count
        layout = f"{{n:,}} of about {{total:,}} {self.unit}" if known else f"{{n:,}} {self.unit}"
        layout += "{postfix} [{elapsed}, {remaining} left]" if known else "{postfix} [{elapsed}]"
        return tqdm.format_meter(
            self.count,
            round(self.total or 0) if known else None,
            elapsed,
            prefix=self.stage,
            bar_format="{desc}: " + layout,
            postfix=self._evidence(),
            initial=self.replayed,  # they took no time, and must not flatter the rate
        )

    def _evidence(self) -> str:
        if isinstance(self.log_z, Estimate):
            return f"ln Z = {self.log_z.value:.3f} +- {self.log_z.error:.3f}"
        return "" if self.log_z is None else f"ln Z = {self.log_z:.2f}"

    def _write(self, last: bool = False) -> None:
        line = self._line()
        if self.live:
            self.width = max(self.width, len(line))
            line = "\r" + line.ljust(self.width)[: shutil.get_terminal_size((200, 0)).columns - 1]
        with suppress(OSError):  # a log that cannot be written must not end the run
            print(line, end="\n" if last or not self.live else "", file=sys.stderr, flush=True)
