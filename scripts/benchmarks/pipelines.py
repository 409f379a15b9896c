"""Every bundled pipeline through the command line, with its time and peak memory."""

import click

from bayestherm.bundled import PIPELINES
from bayestherm.run.display import Table

from ._timing import CLI, launch, verdict

# Wall seconds and MB.
TARGETS = {
    "--help": (0.5, None),
    "run union21 --engine adaptive": (10, None),
    "run union21": (45, 1000),
    "run dark_energy": (30, None),
    "run desi": (40, None),
    "run learning": (120, None),
}


@click.command()
@click.option("--only", default="", help="Time only the commands that contain this text.")
@click.option("--repeats", default=3, show_default=True, help="The median is reported.")
def main(only: str, repeats: int) -> None:
    """Time every bundled pipeline, figures and report included."""
    rows = []
    for command in dict.fromkeys([*TARGETS, *(f"run {path.stem}" for path in sorted(PIPELINES.glob("*.toml")))]):
        if only in command:
            arguments = [*CLI, *command.split(), *["--quiet"] * (command != "--help")]
            wall, cpu, peak = sorted(launch(*arguments) for _ in range(repeats))[repeats // 2]
            seconds, megabytes = TARGETS.get(command, (None, None))
            target = f"{seconds} s" * bool(seconds) + f", {megabytes} MB" * bool(megabytes)
            met = wall <= (seconds or wall) and peak <= (megabytes or peak)
            rows.append([command, f"{wall:.2f}", f"{cpu:.2f}", f"{peak:.0f}", target, verdict(met) * bool(target)])
    click.echo(Table(["bayestherm", "wall s", "CPU s", "peak MB", "target", ""], rows))
