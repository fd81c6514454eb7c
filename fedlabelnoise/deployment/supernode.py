"""`deploy site`: keep a SuperNode running. This process stays small: it imports no torch."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import psutil
import tomli_w
from filelock import FileLock, Timeout

from fedlabelnoise import processes
from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.keys import Is, keys_that
from fedlabelnoise.deployment.bundle import Address, Bundle
from fedlabelnoise.engines.flower.launch import environment
from fedlabelnoise.errors import InputError
from fedlabelnoise.hosts.site_settings import SiteSettings, spell_site_key

PAUSE_SECONDS = 2
_HOPELESS = {
    "CERTIFICATE_VERIFY_FAILED": "The server's certificate is not this federation's, or is not "
    "for this address.",
    "Invalid SuperNode authentication": "The server rejects this site's signature. Check the "
    "clock of this machine.",
    "Failed to activate SuperNode": "The server refuses this site's key: it is unknown, or in "
    "use elsewhere.",
}
PATIENCE_SECONDS = 150
"""A site that was killed counts as online for up to a minute, and is refused until then."""


def node_config(bundle: Bundle, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Read `site.yaml`, whose paths start at the bundle. Those in `overrides` start here."""
    config = {}
    for keys, base in (
        (read_yaml(bundle.site_settings, spell_site_key), bundle.path),
        (overrides, Path.cwd()),
    ):
        for key, value in keys.items():
            is_path = value and key in keys_that(Is.PATH)
            config[key] = str(base / Path(value).expanduser()) if is_path else value
    return {key: value for key, value in config.items() if value}


def join(bundle: Bundle, address: Address, config: Mapping[str, Any]) -> None:
    """Take part in the server's runs until this process is ended."""
    settings = SiteSettings.of(config)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        settings.out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(settings.out / ".site.lock").acquire(timeout=PAUSE_SECONDS)
    except Timeout:
        raise InputError(f"A site is running in {settings.out} already.") from None
    except OSError as error:
        raise InputError(f"Cannot use {settings.out}: {error.strerror}.") from None
    with lock, tempfile.TemporaryDirectory(prefix="fln-") as home:
        Path(home, "node.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
        env = environment.quiet(os.environ, Path(home), [str(bundle.path)])
        check = [sys.executable, "-m", "fedlabelnoise", "deploy", "check", str(bundle.path)]
        check += [f"--set={key}={value}" for key, value in config.items()]
        if status := subprocess.run(check, env=env).returncode:
            sys.exit(status if status > 0 else 1)
        refused_since = None
        while True:
            _wait_for(address)
            said = _supernode(bundle, address, settings, Path(home), env)
            cause = next((cause for sign, cause in _HOPELESS.items() if sign in said), None)
            if cause is None or "SuperNode ID" in said:
                refused_since = None
            elif refused_since is None:
                refused_since = time.monotonic()
                click.echo(f"{cause} Trying again for {PATIENCE_SECONDS} s.", err=True)
            elif time.monotonic() - refused_since > PATIENCE_SECONDS:
                raise InputError(cause)
            time.sleep(PAUSE_SECONDS)


def _wait_for(address: Address) -> None:
    if not _answers(address):
        click.echo(f"Waiting for the server at {address}", err=True)
        while not _answers(address):
            time.sleep(PAUSE_SECONDS)


def _answers(address: Address) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=10):
        return True
    return False


def _supernode(
    bundle: Bundle, address: Address, settings: SiteSettings, home: Path, env: dict[str, str]
) -> str:
    """Run one SuperNode until it ends, showing the site's log. Return how its own log begins.

    It ends when the server has restarted, as that gives every node a new id.
    """
    command = [environment.script("flower-supernode"), "--superlink", str(address)]
    command += [
        "--root-certificates",
        str(bundle.authority),
        "--port",
        str(environment.free_port()),
    ]
    command += ["--auth-supernode-private-key", str(bundle.key("site"))]
    command += ["--node-config", str(home / "node.toml")]
    settings.log.touch()
    with (settings.out / "supernode.log").open("ab+") as output, settings.log.open("rb") as log:
        start = output.tell()
        log.seek(0, os.SEEK_END)
        node = psutil.Popen(command, env=env, cwd=home, stdout=output, stderr=output)
        try:
            while node.poll() is None:
                time.sleep(0.5)
                click.echo(log.read(), nl=False, err=True)
        finally:
            processes.end([node], grace=15)  # it signs off, so that it can come back at once
        output.seek(start)
        return output.read(2**16).decode(errors="replace")
