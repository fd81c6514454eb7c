"""The files, environment and commands of a private SuperLink that contacts nobody."""

import os
import socket
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shutil import which

import tomli_w

from fedlabelnoise.config import RunConfig
from fedlabelnoise.engines.resources import gpu_share
from fedlabelnoise.errors import RunError

LOOPBACK = "127.0.0.1"

_QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_OFFLINE": "1",  # weights were fetched before the launch
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@dataclass(frozen=True)
class Sandbox:
    """A throwaway home folder for Flower and Ray, and what to start in it."""

    home: Path
    port: int
    environment: dict[str, str]
    superlink: list[str]
    submit: list[str]

    @classmethod
    def prepare(cls, home: Path, config: RunConfig, outer: Mapping[str, str]) -> "Sandbox":
        """Write the files into `home`. `outer` is the environment to start from."""
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        connection = {"address": f"{LOOPBACK}:{port}", "insecure": True}
        _write(home / ".flwr/config.toml", {"superlink": {"default": "own", "own": connection}})
        _write(home / "app/pyproject.toml", _app(config))
        # Ray asks the cloud metadata addresses which provider it runs on, even with usage
        # statistics off, unless it finds a cluster configuration in the home folder.
        (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        superlink = [_script("flower-superlink"), "--insecure", "--simulation"]
        superlink += ["--host", LOOPBACK, "--port", str(port)]
        superlink += ["--disable-runtime-dependency-installation"]
        submit = [_script("flwr"), "run", str(home / "app"), "--stream"]
        submit += ["--federation-config", _federation(config)]
        return cls(home, port, _environment(home, config, outer), superlink, submit)


def _app(config: RunConfig) -> dict[str, object]:
    """Describe an app without code, so that both sides import this very installation."""
    components = {name + "app": f"fedlabelnoise.{name}_app:app" for name in ("server", "client")}
    app = {"publisher": "fedlabelnoise", "components": components, "config": config.as_keys()}
    project = {"name": "fedlabelnoise-run", "version": "1.0.0", "description": "One run"}
    project["license"] = "Apache-2.0"
    return {"project": project, "tool": {"flwr": {"app": app}}}


def _federation(config: RunConfig) -> str:
    hosts, threads, gpus = config.hosts or 1, config.threads or 1, config.gpus or 0
    settings = {
        "num-supernodes": hosts,
        "client-resources-num-cpus": threads,
        "client-resources-num-gpus": gpu_share(hosts, gpus),
    }
    if not config.ray_address:  # a running cluster has declared its own resources
        settings |= {"init-args-num-cpus": hosts * threads, "init-args-num-gpus": gpus}
    return " ".join(f"{key}={value}" for key, value in settings.items())


def _environment(home: Path, config: RunConfig, outer: Mapping[str, str]) -> dict[str, str]:
    cache = outer.get("XDG_CACHE_HOME") or str(Path(outer.get("HOME", Path.home()), ".cache"))
    package_root = str(Path(__file__).parents[3])
    imports = [os.path.abspath(entry) for entry in sys.path]
    environment = {
        **outer,
        **_QUIET,
        "HOME": str(home),
        "FLWR_HOME": str(home / ".flwr"),
        "RAY_TMPDIR": str(home),
        "XDG_CACHE_HOME": cache,  # pretrained weights stay where the user has them
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), outer.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(
            imports if package_root in imports else [package_root, *imports]
        ),
        "PYTHONUNBUFFERED": "1",
        "RAY_DEDUP_LOGS": "0",
        "RAY_ADDRESS": config.ray_address or "local",
    }
    if not config.ray_address:
        # Despite its name: bind to loopback, instead of finding a route to a public address.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    for name in ("NO_PROXY", "no_proxy"):  # or the run's own traffic would leave by a proxy
        environment[name] = ",".join(filter(None, [outer.get(name), LOOPBACK, "localhost"]))
    return environment


def _script(name: str) -> str:
    """Find Flower's command beside this Python, even if its environment is not activated."""
    if path := which(name, path=sysconfig.get_path("scripts")) or which(name):
        return path
    raise RunError(f"Cannot find Flower's `{name}` command. Install flwr[simulation].")


def _write(path: Path, content: Mapping[str, object]) -> None:
    path.parent.mkdir()
    path.write_text(tomli_w.dumps(content), encoding="utf-8")
