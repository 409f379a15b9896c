"""Every bundled pipeline through the command line, with its time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time

import click

from bayestherm.bundled import PIPELINES
from bayestherm.tables import Table

# Wall seconds and MB.
TARGETS = {
    "--help": (0.5, None),
    "run union21 --engine adaptive": (10, None),
    "run union21": (45, 1000),
    "run dark_energy": (30, None),
    "run learning": (120, None),
}


def measure(command: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB of a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, "-m", "bayestherm.cli", *command.split(), *["--quiet"] * (command != "--help")]
        start = time.perf_counter()
        with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    if status:
        raise click.ClickException(f"bayestherm {command} failed.")
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


@click.command()
@click.option("--only", default="", help="Time only the commands that contain this text.")
@click.option("--repeats", default=3, show_default=True, help="The median is reported.")
def main(only: str, repeats: int) -> None:
    """Time every bundled pipeline, figures and report included."""
    rows = []
    for command in dict.fromkeys([*TARGETS, *(f"run {path.stem}" for path in sorted(PIPELINES.glob("*.toml")))]):
        if only in command:
            wall, cpu, peak = sorted(measure(command) for _ in range(repeats))[repeats // 2]
            seconds, megabytes = TARGETS.get(command, (None, None))
            target = f"{seconds} s" * bool(seconds) + f", {megabytes} MB" * bool(megabytes)
            verdict = "met" if wall <= (seconds or wall) and peak <= (megabytes or peak) else "MISSED"
            rows.append([command, f"{wall:.2f}", f"{cpu:.2f}", f"{peak:.0f}", target, verdict * bool(target)])
    click.echo(Table(["bayestherm", "wall s", "CPU s", "peak MB", "target", ""], rows))
