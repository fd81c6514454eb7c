"""The `fedlabelnoise` command. Each subcommand imports what it needs, so `--help` is quick."""

import inspect
from pathlib import Path
from typing import Any

import click

from fedlabelnoise.deployment.commands import PATH, deploy, set_option
from fedlabelnoise.errors import FedLabelNoiseError, InputError, RunError
from fedlabelnoise.version import __version__


class _Commands(click.Group):
    """Turns our errors into one message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FedLabelNoiseError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Federated learning with noisy labels, on Flower.

    Exit status: 0 done, 1 failed run, 2 refused input or settings.
    """


main.add_command(deploy)


@main.command()
@click.argument("file", required=False, type=PATH, metavar="[FILE.yaml]")
@set_option
@click.option("--out", metavar="DIR", help="The run folder.  [default: a new one under runs/]")
def run(file: Path | None, assignments: tuple[str, ...], out: str | None) -> None:
    """Train a federation, and list each client's suspect labels.

    With no settings: consensus on the embedded digits, with half of the labels wrong.

    \b
    Example:
      fedlabelnoise run --set method=dflmv --set noise=pairflip --set noise-rate=0.3
    """
    _run(file, assignments, {"out": out} if out else {})


@main.command()
@click.argument("folder", metavar="DIR")
@set_option
def resume(folder: str, assignments: tuple[str, ...]) -> None:
    """Go on with a stopped run, or extend one with --set rounds=N."""
    _run(None, assignments, {"resume": True, "out": folder})


def _run(file: Path | None, assignments: tuple[str, ...], keys: dict[str, Any]) -> None:
    from fedlabelnoise import api
    from fedlabelnoise.runs.key_files import read_assignments
    from fedlabelnoise.runs.progress import describe_result

    keys = read_assignments(assignments) | keys
    result = api.run(file, **keys)
    click.echo(describe_result(result.summary, result.folder))


@main.command()
@click.argument("file", type=PATH, metavar="FILE.yaml")
@click.option("--out", type=PATH, metavar="DIR", help="The sweep's folder. Name it again to go on.")
@set_option
@click.option("--jobs", type=click.IntRange(1), help="Cells at once.  [default: one a core]")
@click.option("--reduced", is_flag=True, help="Apply the file's section `reduced`.")
@click.option("--dry-run", is_flag=True, help="Only list the cells.")
def sweep(
    file: Path,
    out: Path | None,
    assignments: tuple[str, ...],
    jobs: int | None,
    reduced: bool,
    dry_run: bool,
) -> None:
    """Run a grid of settings and seeds side by side, and tabulate the results."""
    from fedlabelnoise.sweeps import grid, runner, tables

    cells = grid.read_cells(file, assignments, reduced)
    if dry_run:
        return click.echo("\n".join(map(str, cells)))
    if out is None:
        raise InputError("Name the sweep's folder with --out, or give --dry-run.")
    results = runner.run_sweep(cells, out, jobs, lambda line: click.echo(line, err=True))
    for table in tables.pivots(results):
        click.echo(tables.as_markdown(table))
    click.echo(f"The cells, tables and report are in {out}")
    if failed := sum(result.outcome.status == "failed" for result in results):
        raise RunError(f"{failed} of {len(results)} cells failed. results.csv has the causes.")


@main.command()
@click.argument("folders", nargs=-1, required=True, type=PATH, metavar="DIR...")
@click.option("--out", type=PATH, default="report.html", show_default=True, help="A new file.")
@click.option("--figures", type=click.Choice(["svg", "pdf"]), help="Also export each figure.")
def report(folders: tuple[Path, ...], out: Path, figures: str | None) -> None:
    """Compare finished runs and sweeps on one page."""
    from fedlabelnoise.sweeps.report import write_report

    if out.suffix.lower() != ".html":
        raise InputError(f"--out names a page, such as {out.name}.html.")
    for path in (out, out.with_suffix(""))[: 1 + bool(figures)]:
        _refuse_existing(path)
    write_report(folders, out, figures)
    click.echo(f"Wrote {out}" + f", and its figures to {out.with_suffix('')}" * bool(figures))


@main.command()
@click.argument("folder", metavar="DIR")
@click.argument("source", metavar="INPUT")
@click.option("--out", required=True, type=PATH, metavar="FILE.csv", help="A new file.")
@set_option
def predict(folder: str, source: str, out: Path, assignments: tuple[str, ...]) -> None:
    """Apply the model of the run in DIR to a table, a folder of images or an .npz file."""
    from fedlabelnoise import api
    from fedlabelnoise.runs.key_files import read_assignments

    _refuse_existing(out)
    predictions = api.predict(folder, source, **read_assignments(assignments))
    _warn(predictions.warnings)
    predictions.write(out)
    click.echo(f"Wrote {len(predictions.ids):,} predictions to {out}")


@main.command()
@click.argument("data_dir", metavar="DATA_DIR")
@click.option("--out", required=True, type=PATH, metavar="FILE.yaml", help="A new file.")
@click.option("--base", type=PATH, metavar="FILE.yaml", help="Another site's schema to add to.")
@set_option
def schema(data_dir: str, out: Path, base: Path | None, assignments: tuple[str, ...]) -> None:
    """Derive a schema from your training data, for you to edit and share among sites."""
    from fedlabelnoise.config import parse
    from fedlabelnoise.data.own import draft_schema
    from fedlabelnoise.data.schema_file import as_yaml, read_schema
    from fedlabelnoise.files import write_atomically
    from fedlabelnoise.runs.key_files import read_assignments

    _refuse_existing(out)
    config = parse(read_assignments(assignments) | {"data-dir": data_dir})
    draft, warnings = draft_schema(config, read_schema(base) if base else None)
    _warn(warnings)
    write_atomically(out, as_yaml(draft))
    click.echo(f"Wrote {out}, with {len(draft.classes)} classes. Read it before you share it.")


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Choose another --out.")


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)


@main.command()
def methods() -> None:
    """List the methods, installed plug-ins included, with their options."""
    from fedlabelnoise.runs.settings import resolve
    from fedlabelnoise.strategies import registry

    for name in registry.names():
        try:
            factory, recipe = registry.find(name), registry.build(resolve({"method": name}))
        except InputError as error:
            click.echo(f"{name:<16} (unusable: {' '.join(str(error).split())})")
            continue
        words = [(inspect.getdoc(factory) or "").partition("\n")[0]]
        if options := registry.options_of(factory):
            words.append(f"Options: {', '.join(options)}.")
        if recipe.sends:
            words.append(f"Also sends: {', '.join(recipe.sends)}.")
        click.echo(f"{name:<16} {' '.join(words)}")


@main.command()
@click.argument("method")
@set_option
def check(method: str, assignments: tuple[str, ...]) -> None:
    """Try the denoiser of METHOD, a name or FILE.py:FUNCTION, on awkward clients."""
    from fedlabelnoise.denoisers.conformance import check_denoiser
    from fedlabelnoise.runs.key_files import read_assignments
    from fedlabelnoise.runs.settings import resolve
    from fedlabelnoise.strategies import registry

    recipe = registry.build(resolve(read_assignments(assignments) | {"method": method}))
    if recipe.denoiser is None:
        raise InputError(f"{method} has no denoiser to check.")
    check_denoiser(recipe.denoiser)
    click.echo(f"The denoiser of {method} passes.")


@main.command()
@click.option("--accuracy", type=float, required=True, help="Each voter's accuracy, as a fraction.")
@click.option("--classes", type=int, default=10, show_default=True, help="Number of classes.")
@click.option("--error", type=float, help="Find the fewest neighbours for this error.")
@click.option("--neighbors", type=int, help="Find the error for this many neighbours.")
def bound(accuracy: float, classes: int, error: float | None, neighbors: int | None) -> None:
    """Answer: how many neighbours does a majority vote need for this error?

    Applies DFLMV's Theorem 2. Give either --error or --neighbors.
    """
    from fedlabelnoise.evaluation.bounds import vote_error_bound, voters_needed

    if error is not None and neighbors is None:
        neighbors = voters_needed(accuracy, classes, error)
    elif error is not None or neighbors is None:
        raise InputError("Give either --error or --neighbors.")
    limit = vote_error_bound(accuracy, classes, neighbors)
    click.echo(f"{neighbors} neighbours: the vote's error is at most {limit:.6g}")
    click.echo("This assumes independent voters whose mistakes fall evenly on the other classes.")
