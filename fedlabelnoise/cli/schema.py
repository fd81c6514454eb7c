"""The command that drafts a schema."""

from pathlib import Path

import click

from fedlabelnoise.cli.shared import PATH, refuse_existing, set_option, warn


@click.command()
@click.argument("data_dir", metavar="DATA_DIR")
@click.option("--out", required=True, type=PATH, metavar="FILE.yaml", help="A new file.")
@click.option("--base", type=PATH, metavar="FILE.yaml", help="Another site's schema to add to.")
@set_option
def schema(data_dir: str, out: Path, base: Path | None, assignments: tuple[str, ...]) -> None:
    """Derive a schema from your training data, for you to edit and share among sites."""
    from fedlabelnoise.config.key_files import read_assignments
    from fedlabelnoise.config.parsing import parse
    from fedlabelnoise.data.schema_file import as_yaml, read_schema
    from fedlabelnoise.experiment.user_data import draft_schema
    from fedlabelnoise.files import write_atomically

    refuse_existing(out)
    config = parse(read_assignments(assignments) | {"data-dir": data_dir})
    draft, warnings = draft_schema(config, read_schema(base) if base else None)
    warn(warnings)
    write_atomically(out, as_yaml(draft))
    click.echo(f"Wrote {out}, with {len(draft.classes)} classes. Read it before you share it.")


COMMANDS = [schema]
