"""Run an experiment on a private SuperLink, following it through its run folder."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import click

from fedlabelnoise.config import RunConfig
from fedlabelnoise.engines.flower.sandbox import Sandbox
from fedlabelnoise.engines.resources import Machine, size
from fedlabelnoise.errors import InputError, RunError
from fedlabelnoise.runs.experiment import Experiment
from fedlabelnoise.runs.folder import Line, RunFolder
from fedlabelnoise.runs.resuming import rewind

POLL_SECONDS = 0.1
# Ray puts Unix sockets some 65 characters below this folder, and their paths end at 107.
MAX_TEMP_PATH = 20

Prepare = Callable[[Path, RunConfig], Sandbox]
"""From a temporary home folder to what is started in it."""


def _simulation(home: Path, config: RunConfig) -> Sandbox:
    return Sandbox.prepare(home, config, os.environ)


def execute(
    experiment: Experiment, on_round: Callable[[Line], None], prepare: Prepare = _simulation
) -> None:
    """Run to the end on Flower. However this returns, no process that it started is left."""
    resources = size(experiment, Machine.here())
    config = experiment.settled(**resources).config
    if config.ray_address:
        check_cluster(config.ray_address)
    folder = RunFolder(Path(config.out))
    folder.make()
    # The ServerApp takes the folder only after Flower's slow start. Until then we hold it, and
    # see that it has no ending in it that could be mistaken for this run's.
    with folder.lock("launcher"):
        if config.resume:
            with folder.lock():
                rewind(folder, config)
        else:
            folder.check_free()
        _run(config, folder, on_round, prepare)


def _run(
    config: RunConfig, folder: RunFolder, on_round: Callable[[Line], None], prepare: Prepare
) -> None:
    offset, ended = folder.rounds.stat().st_size if folder.rounds.exists() else 0, False
    with kept(config, folder.log, prepare) as keeper:
        while not ended:
            time.sleep(POLL_SECONDS)
            ended = folder.summary.exists() or folder.error.exists() or keeper.poll() is not None
            offset = follow(folder.rounds, offset, on_round)
    if not folder.summary.exists():
        raise RunError(f"{_cause(folder)}\nFlower's log: {folder.log}")


def check_cluster(address: str) -> None:
    """Refuse an address at which nothing listens. Ray would keep trying for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("expected host:port, as `ray start --head` prints it")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at ray-address={address}: {error}.") from None


@contextmanager
def kept(config: RunConfig, log: Path, prepare: Prepare) -> Iterator[subprocess.Popen[bytes]]:
    """Start what `prepare` describes, under a keeper that ends it all when the block is left."""
    temp = tempfile.gettempdir()
    home = Path(tempfile.mkdtemp(prefix="fln-", dir=temp if len(temp) <= MAX_TEMP_PATH else "/tmp"))
    sandbox = prepare(home, config)
    command = [sys.executable, "-m", "fedlabelnoise.engines.flower.keeper", str(home)]
    command += [str(sandbox.port), json.dumps(sandbox.superlink), json.dumps(sandbox.submit)]
    with log.open("ab") as output:
        keeper = subprocess.Popen(
            command,
            cwd=home,
            env=sandbox.environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches only us, and we then close the pipe
        )
    try:
        yield keeper
    finally:
        keeper.communicate(b"stop")


def follow(path: Path, offset: int, on_round: Callable[[Line], None]) -> int:
    """Pass on the whole lines from `offset` on, and return the offset after them."""
    if path.exists():
        with path.open("rb") as file:
            file.seek(offset)
            while (line := file.readline()).endswith(b"\n"):
                offset += len(line)
                on_round(json.loads(line))
    return offset


def _cause(folder: RunFolder) -> str:
    """Take the run's own account of its failure or, failing that, the log's first error."""
    if folder.error.exists():
        return folder.error.read_text(encoding="utf-8").strip()
    log = folder.log.read_text(encoding="utf-8", errors="replace")
    errors = re.findall(r"ERROR *: +(.*)", click.unstyle(log))
    return f"Flower stopped before the run was finished. {''.join(errors[:1])}".strip()
