"""The process that owns a private SuperLink, so that nothing outlives the launcher.

It starts the SuperLink, if there is one, and submits the run. When that ends, or standard input
closes, it kills all that it started and removes their folder. The launcher holds the other
end of that pipe, so this also happens when the launcher is killed outright.

Its arguments: HOME PORT '[SUPERLINK...]' '[SUBMIT...]'
"""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from fedlabelnoise import processes

START_SECONDS = 120


def main(home: str, port: int, superlink_command: list[str], submit_command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    family: set[psutil.Process] = set()
    try:
        superlink = _start(superlink_command) if superlink_command else None
        submit, deadline = None, time.monotonic() + START_SECONDS
        while not select.select([sys.stdin], [], [], 0.25)[0]:
            family |= _descendants()
            if any(child and child.poll() is not None for child in (superlink, submit)):
                break
            if submit is None and (superlink is None or _listens(port)):
                submit = _start(submit_command)
            elif submit is None and time.monotonic() > deadline:
                print(f"ERROR: the SuperLink did not come up in {START_SECONDS} s.")
                break
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # Outright: results are already on disk, and all other state is thrown away.
        processes.end(family | _descendants() | _in_our_session())
        shutil.rmtree(home, ignore_errors=True)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _in_our_session() -> set[psutil.Process]:
    """Find what we started, even if its parent has died since."""
    found = set()
    for process in psutil.process_iter():
        with suppress(OSError):
            if process.pid != os.getpid() and os.getsid(process.pid) == os.getpid():
                found.add(process)
    return found


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3]), json.loads(sys.argv[4]))
