"""`deploy server`: a SuperLink with TLS and node authentication, for the length of one run."""

import ipaddress
import os
import sys
from collections.abc import Mapping
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.deployment.bundle import Address, Bundle
from fedlabelnoise.deployment.server_start import listen
from fedlabelnoise.engines.flower.launch import launcher
from fedlabelnoise.engines.flower.launch.sandbox import Sandbox
from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs.folder import RunFolder
from fedlabelnoise.outputs.progress import describe_result, progress_bar
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.setup.resuming import is_finished


def serve(bundle: Bundle, out: Path, address: Address | None, keys: Mapping[str, Any]) -> None:
    """Start the run in `out`, go on with it, or hand its result to the sites that missed it."""
    folder, address = RunFolder(out.resolve()), address or _listening(bundle.address())
    settings = read_yaml(bundle.settings) | dict(keys)
    with chdir(bundle.path):
        experiment = prepare(settings | {"out": folder.path, "resume": folder.config.exists()})
    if not experiment.config.sites:
        raise InputError(f"{bundle.settings} names no sites.")
    for site in experiment.config.site_names:
        if not bundle.public_key(site).is_file():
            raise InputError(f"The site {site} has no key: {bundle.public_key(site)} is missing.")
    if is_finished(experiment.config):
        click.echo("This run is finished. For a new one, give another --out.", err=True)
    else:
        try:
            listen(address).close()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {address}: {os.strerror(error.errno or 0)}."
            ) from None
        click.echo(f"Waiting for the sites on {address}", err=True)
        with progress_bar(experiment, quiet=False) as on_round:
            launcher.execute(
                experiment, on_round, lambda home, config: _sandbox(home, config, bundle, address)
            )
    click.echo(describe_result(folder.read_summary(), folder.path))


def _listening(public: Address) -> Address:
    """Listen on every interface, unless the sites are to connect over loopback."""
    with suppress(ValueError):
        if ipaddress.ip_address(public.host).is_loopback:
            return public
    if public.host == "localhost":
        return public
    return Address("::" if ":" in public.host else "0.0.0.0", public.port)


def _sandbox(home: Path, config: RunConfig, bundle: Bundle, address: Address) -> Sandbox:
    """The SuperLink keeps no database: keys are registered at each start, and the run's state
    is in its checkpoint. So a restart leaves no half-dead run or node behind."""
    sandbox = Sandbox.prepare(home, config, os.environ, bundle.authority)
    superlink = [word for word in sandbox.superlink if word not in ("--insecure", "--simulation")]
    superlink += ["--enable-supernode-auth", "--ssl-ca-certfile", str(bundle.authority)]
    superlink += ["--ssl-certfile", str(bundle.certificate)]
    superlink += ["--ssl-keyfile", str(bundle.key("server"))]
    submit = [sys.executable, "-m", "fedlabelnoise.deployment.server_start", str(bundle.path)]
    submit += [str(sandbox.port), str(address), str(home / "app"), *config.site_names]
    return replace(sandbox, superlink=superlink, submit=submit)
