"""The commands that use a finished run's model."""

from pathlib import Path

import click

from fedlabelnoise.cli.shared import PATH, refuse_existing, set_option, warn


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("source", metavar="INPUT")
@click.option("--out", required=True, type=PATH, metavar="FILE.csv", help="A new file.")
@set_option
def predict(folder: str, source: str, out: Path, assignments: tuple[str, ...]) -> None:
    """Apply the model of the run in DIR to a table, a folder of images or an .npz file."""
    from fedlabelnoise import api
    from fedlabelnoise.config.key_files import read_assignments

    refuse_existing(out)
    predictions = api.predict(folder, source, **read_assignments(assignments))
    warn(predictions.warnings)
    predictions.write(out)
    click.echo(f"Wrote {len(predictions.ids):,} predictions to {out}")


COMMANDS = [predict]
