"""The `fedlabelnoise` command. Each module here lists its subcommands in `COMMANDS`.

A subcommand imports what it needs when it is called, so `--help` is quick.
"""

import pkgutil
from importlib import import_module
from typing import Any

import click

from fedlabelnoise.errors import FedLabelNoiseError, InputError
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


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        main.add_command(_command)
