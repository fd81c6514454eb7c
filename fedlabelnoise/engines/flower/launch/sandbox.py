"""The files, environment and commands of a private SuperLink that contacts nobody."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import tomli_w

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.engines.flower.launch.environment import LOOPBACK, free_port, quiet, script
from fedlabelnoise.engines.machine import gpu_share
from fedlabelnoise.models import tf32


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
        port = free_port()
        connection = {"address": f"{LOOPBACK}:{port}", "insecure": True}
        _write(home / ".flwr/config.toml", {"superlink": {"default": "own", "own": connection}})
        _write(home / "app/pyproject.toml", app_without_code(config.as_keys()))
        superlink = [script("flower-superlink"), "--insecure", "--simulation"]
        superlink += ["--host", LOOPBACK, "--port", str(port)]
        superlink += ["--disable-runtime-dependency-installation"]
        submit = [script("flwr"), "run", str(home / "app"), "--stream"]
        submit += ["--federation-config", _federation(config)]
        return replace(cls.for_ray(home, config, outer, submit), port=port, superlink=superlink)

    @classmethod
    def for_ray(
        cls, home: Path, config: RunConfig, outer: Mapping[str, str], command: list[str]
    ) -> "Sandbox":
        """Prepare for a command that uses Ray, without a SuperLink."""
        # Ray asks the cloud metadata addresses which provider it runs on, even with usage
        # statistics off, unless it finds a cluster configuration in the home folder.
        (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        return cls(home, 0, _environment(home, config, outer), [], command)


def app_without_code(run_config: Mapping[str, object]) -> dict[str, object]:
    """Describe an app without code, so that both sides import this very installation."""
    components = {name + "app": f"fedlabelnoise.{name}_app:app" for name in ("server", "client")}
    keys = {key: "" if value is None else value for key, value in run_config.items()}
    app = {"publisher": "fedlabelnoise", "components": components, "config": keys}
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
    environment = quiet(outer, home) | {
        "HOME": str(home),
        "XDG_CACHE_HOME": cache,  # pretrained weights stay where the user has them
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_DEDUP_LOGS": "0",
        "RAY_ADDRESS": config.ray_address or "local",
    }
    environment |= tf32.environment()
    if not config.ray_address:
        # Despite its name: bind to loopback, instead of finding a route to a public address.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    return environment


def _write(path: Path, content: Mapping[str, object]) -> None:
    path.parent.mkdir()
    path.write_text(tomli_w.dumps(content), encoding="utf-8")
