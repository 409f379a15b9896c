"""Every module here that defines a click command `main` is a benchmark of that name."""

import pkgutil
from importlib import import_module

import click

import benchmarks


class Benchmarks(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(benchmarks.__path__))
        return [name for name in names if not name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return getattr(import_module(f"benchmarks.{cmd_name}"), "main", None) if known else None


if __name__ == "__main__":
    Benchmarks(help="Many-seed studies and timings. Run them on an idle machine.")(prog_name="scripts/benchmark")
