"""Start Flower or Ray under a supervisor, and follow the file that they write."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.engines.flower.launch.sandbox import Sandbox
from fedlabelnoise.errors import InputError
from fedlabelnoise.outputs.folder import Line

POLL_SECONDS = 0.1
# Ray puts Unix sockets some 65 characters below this folder, and their paths end at 107.
MAX_TEMP_PATH = 20

Prepare = Callable[[Path, RunConfig], Sandbox]
"""From a temporary home folder to what is started in it."""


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
def supervise(config: RunConfig, log: Path, prepare: Prepare) -> Iterator[subprocess.Popen[bytes]]:
    """Start what `prepare` describes, under a supervisor that ends it all after the block."""
    temp = tempfile.gettempdir()
    home = Path(tempfile.mkdtemp(prefix="fln-", dir=temp if len(temp) <= MAX_TEMP_PATH else "/tmp"))
    sandbox = prepare(home, config)
    command = [sys.executable, "-m", "fedlabelnoise.engines.flower.launch.supervisor", str(home)]
    command += [str(sandbox.port), json.dumps(sandbox.superlink), json.dumps(sandbox.submit)]
    with log.open("ab") as output:
        supervisor = subprocess.Popen(
            command,
            cwd=home,
            env=sandbox.environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C reaches only us, and we then close the pipe
        )
    try:
        yield supervisor
    finally:
        supervisor.communicate(b"stop")


def follow(path: Path, offset: int, on_line: Callable[[Line], None]) -> int:
    """Pass on the whole lines from `offset` on, and return the offset after them."""
    if path.exists():
        with path.open("rb") as file:
            file.seek(offset)
            while (line := file.readline()).endswith(b"\n"):
                offset += len(line)
                on_line(json.loads(line))
    return offset
