"""The command line. It imports nothing heavy until a command runs, so that --help is instant."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from . import __version__

EXPORTS = ("csv", "getdist", "anesthetic", "arviz")


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """A failure is one clear line, unless the traceback was asked for."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("\nStopped. If checkpoints were on, the same command continues from the last.", err=True)
            ctx.exit(130)
        except Exception as error:
            if ctx.params["debug"]:
                raise
            expected = isinstance(error, ValueError | OSError | RuntimeError | ImportError)
            message = str(error) if expected else f"{error!r}. For the traceback, run bayestherm --debug ..."
            raise click.ClickException(message) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="bayestherm")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """The thermodynamics of Bayesian inference. To begin, try: bayestherm run union21"""


def shared(command: Callable[..., None]) -> Callable[..., None]:
    """The options of the commands that write a folder of results."""
    options = [
        click.option("--out", "-o", metavar="DIR", help="Folder for the results.  [default: a new one in results/]"),
        click.option("--seed", type=click.IntRange(min=0), help="Replaces the pipeline's seed."),
        click.option(
            "--max-time",
            type=click.FloatRange(min=0, min_open=True),
            metavar="SECONDS",
            help="End each run after this long, with what it has.",
        ),
        click.option("--pdf", is_flag=True, help="Save each figure as PDF too."),
        click.option("--overwrite", is_flag=True, help="Replace a finished run in the folder."),
        click.option("--restart", is_flag=True, help="Discard the checkpoints of an unfinished run in the folder."),
        click.option("--checkpoint/--no-checkpoint", default=True, help="Keep checkpoints.  [default: on]"),
        click.option("--workers", type=click.IntRange(min=-1), metavar="N", help="Local processes; -1 for all cores."),
        click.option("--dask", metavar="ADDRESS", help="Use a running Dask scheduler, by address or scheduler file."),
        click.option("--mpi", is_flag=True, help="Use the ranks of mpiexec or srun."),
        click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _perform(action: Callable[..., Any], *args: Any, dask: str | None, mpi: bool, quiet: bool, **options: Any) -> None:
    from .evaluation import cluster

    if options["workers"] is not None and (dask or mpi):
        raise click.UsageError("--workers starts local processes, so it cannot be combined with --dask or --mpi.")
    with cluster(dask, mpi) as executor:
        import matplotlib

        matplotlib.use("agg")
        finished = action(*args, executor=executor, progress=not quiet, **options)
    if not quiet:
        _say(f"\n{finished}")
    if finished.outcome.failed:
        raise click.ClickException(f"No run gave a result. The report in {finished.folder} says why.")
    if finished.unwritten:
        names = ", ".join(finished.unwritten)
        raise click.ClickException(f"Could not write {names}. All the other results are in {finished.folder}.")


def _say(text: str) -> None:
    """Print, with ? for what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


@main.command()
@click.argument("pipeline")
@click.option("--engine", metavar="NAME", help="Use only this engine: adaptive, emcee or dynesty.")
@click.option(
    "--supernovae",
    type=(str, click.Path(exists=True, dir_okay=False), click.Path(exists=True, dir_okay=False)),
    multiple=True,
    metavar="NAME TABLE COVARIANCE",
    help="Compare the models of a pipeline such as desi with these supernovae too.",
)
@shared
def run(pipeline: str, supernovae: list[tuple[str, str, str]], **options: Any) -> None:
    """Run PIPELINE: a TOML file, the name of a bundled one, or Cobaya's YAML file.

    After a kill or Ctrl-C, the same command continues where it stopped.
    """
    from .pipeline import run

    further = {name: files for name, *files in supernovae}
    if len(further) < len(supernovae):
        raise click.UsageError("Give each set of --supernovae a name of its own.")
    _perform(run, pipeline, supernovae=further, **options)


@main.command()
@click.argument("path")
@click.option("--model", metavar="PIPELINE", help="A pipeline or Cobaya file with the run's likelihood and priors.")
@click.option(
    "--export", type=click.Choice(EXPORTS, case_sensitive=False), multiple=True, help="Also write this format."
)
@shared
def analyse(path: str, **options: Any) -> None:
    """Analyse a finished run, ours or another sampler's.

    PATH is a run file, or the output of PolyChord, MultiNest, UltraNest, Cobaya, GetDist, CmdStan, bilby or ArviZ.
    An MCMC chain holds no evidence; with --model it starts the adaptive engine, which finds ln Z in few calls.
    """
    from .pipeline.existing import analyse

    _perform(analyse, path, **options)


@main.command()
@click.argument("folder", default="my_analysis", type=click.Path(file_okay=False, path_type=Path))
def new(folder: Path) -> None:
    """Write a working pipeline and likelihood into FOLDER, to edit."""
    from .pipeline.starter import write_starter

    _say(write_starter(folder))


@main.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def peek(path: Path) -> None:
    """Show how far a job has come, without disturbing it.

    PATH is a checkpoint, or the folder that a pipeline is writing its results to.
    """
    from .samplers.snapshot import peek

    files = sorted(path.rglob("*.journal"), key=lambda file: file.stat().st_mtime) if path.is_dir() else [path]
    if not files:
        raise click.ClickException(f"{path} holds no checkpoint. Its job has finished, has not begun, or keeps none.")
    _say("\n\n".join(str(peek(file)) for file in files))


@main.command("list")
def list_() -> None:
    """Show the bundled pipelines and the installed likelihoods."""
    from .pipeline.starter import catalogue

    _say(catalogue())


if __name__ == "__main__":
    main()
