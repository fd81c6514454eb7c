"""What any of Flower's processes needs in order to run this installation and contact nobody."""

import os
import socket
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import which

from fedlabelnoise.errors import RunError

LOOPBACK = "127.0.0.1"

_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "HF_HUB_OFFLINE": "1",  # weights were fetched before the launch
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONUNBUFFERED": "1",
}


def quiet(outer: Mapping[str, str], home: Path, imports: Sequence[str] = ()) -> dict[str, str]:
    """Extend the environment `outer`. Flower keeps its files below `home`."""
    package_root = str(Path(__file__).parents[4])
    known = [*map(os.path.abspath, sys.path), *imports]
    environment = {
        **outer,
        **_QUIET,
        "FLWR_HOME": str(home / ".flwr"),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), outer.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(known if package_root in known else [package_root, *known]),
    }
    for name in ("NO_PROXY", "no_proxy"):  # or the run's own traffic would leave by a proxy
        environment[name] = ",".join(filter(None, [outer.get(name), LOOPBACK, "localhost"]))
    return environment


def script(name: str) -> str:
    """Find Flower's command beside this Python, even if its environment is not activated."""
    if path := which(name, path=sysconfig.get_path("scripts")) or which(name):
        return path
    raise RunError(f"Cannot find Flower's `{name}` command. Install flwr[simulation].")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
