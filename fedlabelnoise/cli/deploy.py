"""The `fedlabelnoise deploy` commands. Each imports what it needs, so a site stays small."""

from pathlib import Path
from typing import Any

import click

from fedlabelnoise.cli.shared import PATH, set_option
from fedlabelnoise.deployment.bundle import Address, Bundle
from fedlabelnoise.errors import InputError

_folder = click.argument("folder", type=PATH, metavar="DIR")


@click.group()
def deploy() -> None:
    """Run a federation on separate machines, each with its own data."""


@deploy.command()
@click.argument("file", required=False, type=PATH, metavar="[FILE.yaml]")
@click.option(
    "--site",
    "sites",
    multiple=True,
    required=True,
    metavar="NAME[=DATA_DIR]",
    help="A site, and where its data will be.  [default DATA_DIR: data, in its folder]",
)
@click.option("--address", required=True, metavar="HOST:PORT", help="Where sites reach the server.")
@click.option("--out", required=True, type=PATH, metavar="DIR", help="A new folder.")
@set_option
def init(
    file: Path | None, sites: tuple[str, ...], address: str, out: Path, assignments: tuple[str, ...]
) -> None:
    """Write certificates, keys, weights and a start script for the server and each site."""
    from fedlabelnoise.config.key_files import read_assignments, read_yaml
    from fedlabelnoise.deployment.initialise import write_bundles

    named = {name.strip(): data for name, _, data in (site.partition("=") for site in sites)}
    if len(named) < len(sites) or any("," in name or not name for name in named):
        raise InputError("Give --site once for each site, each with a name of its own.")
    keys = (read_yaml(file) if file else {}) | read_assignments(assignments)
    write_bundles(keys, named, Address.of(address), out)
    click.echo("Each folder holds a private key. Copy it to its own machine only, and run there:")
    for place in (out / "server", *(out / "sites" / name for name in named)):
        click.echo(f"  {Bundle(place).script}")
    click.echo(f"To try it all on this machine first: fedlabelnoise deploy rehearse {out}")


@deploy.command()
@_folder
@click.option("--out", type=PATH, metavar="DIR", help="The run folder.  [default: DIR/run]")
@click.option("--address", metavar="HOST:PORT", help="Listen here instead.")
@set_option
def server(
    folder: Path, out: Path | None, address: str | None, assignments: tuple[str, ...]
) -> None:
    """Lead one run, or go on with it. Started again, it serves sites that missed the end."""
    from fedlabelnoise.config.key_files import read_assignments
    from fedlabelnoise.deployment.server import serve

    bundle, keys = Bundle.open(folder, "server"), read_assignments(assignments)
    serve(bundle, out or folder / "run", Address.of(address) if address else None, keys)


@deploy.command()
@_folder
@click.option("--out", metavar="DIR", help="For results, state and logs.  [default: DIR/runs]")
@click.option("--address", metavar="HOST:PORT", help="Reach the server here instead.")
@set_option
def site(folder: Path, out: str | None, address: str | None, assignments: tuple[str, ...]) -> None:
    """Take part in the server's runs until stopped. --set overrides site.yaml."""
    from fedlabelnoise.deployment.supernode import join

    bundle, config = _site(folder, (*assignments, *([f"out={out}"] if out else ())))
    join(bundle, Address.of(address) if address else bundle.address(), config)


@deploy.command()
@_folder
@set_option
def check(folder: Path, assignments: tuple[str, ...]) -> None:
    """Read a site's data as a run would, without contacting anyone."""
    from fedlabelnoise.deployment.check import check_site

    federation = check_site(*_site(folder, assignments))
    for note in federation.dataset.notes:
        click.echo(f"Warning: {note}", err=True)
    reviewed = (federation.reviewed >= 0).sum()
    click.echo(f"{len(federation.given):,} samples are ready, {reviewed:,} of them reviewed.")


@deploy.command()
@_folder
@click.option("--out", type=PATH, metavar="DIR", help="A new folder.  [default: DIR/rehearsal]")
@set_option
def rehearse(folder: Path, out: Path | None, assignments: tuple[str, ...]) -> None:
    """Run the server and every site in DIR on this machine, as separate processes."""
    from fedlabelnoise.deployment.rehearsal import rehearse

    rehearse(folder, out or folder / "rehearsal", assignments)


def _site(folder: Path, assignments: tuple[str, ...]) -> tuple[Bundle, dict[str, Any]]:
    from fedlabelnoise.config.key_files import read_assignments
    from fedlabelnoise.deployment.supernode import node_config
    from fedlabelnoise.hosts.site_settings import spell_site_key

    bundle = Bundle.open(folder, "site")
    return bundle, node_config(bundle, read_assignments(assignments, spell_site_key))


COMMANDS = [deploy]
