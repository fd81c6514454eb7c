"""What the launcher prepares for its children. Nothing is started here."""

import tomllib
from pathlib import Path

import pytest
import yaml

from fedlabelnoise.config.parsing import parse
from fedlabelnoise.engines.flower.launch.sandbox import Sandbox

LOUD = {
    "HOME": "/home/user",
    "FLWR_HOME": "/home/user/.flwr",
    "FLWR_TELEMETRY_ENABLED": "1",
    "RAY_USAGE_STATS_ENABLED": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_ADDRESS": "auto",
    "no_proxy": "example.org",
}
CONFIG = parse({"hosts": 4, "threads": 2, "gpus": 2, "options": 'a="b" c\\', "seed": 2**62})


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox.prepare(tmp_path, CONFIG, LOUD)


def test_telemetry_update_checks_and_installs_are_off_whatever_the_user_has_set(sandbox):
    assert sandbox.environment.items() >= {
        ("FLWR_TELEMETRY_ENABLED", "0"),
        ("FLWR_DISABLE_UPDATE_CHECK", "1"),
        ("FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION", "1"),
        ("RAY_USAGE_STATS_ENABLED", "0"),
        ("HF_HUB_OFFLINE", "1"),
    }


def test_ray_finds_a_provider_at_home_and_so_asks_no_metadata_address(sandbox, tmp_path):
    home = Path(sandbox.environment["HOME"])
    assert home == tmp_path
    found = yaml.safe_load((home / "ray_bootstrap_config.yaml").read_text())
    assert found == {"provider": {"type": "local"}}
    assert sandbox.environment["XDG_CACHE_HOME"] == "/home/user/.cache"


def test_every_address_is_loopback(sandbox):
    links = tomllib.loads(Path(sandbox.environment["FLWR_HOME"], "config.toml").read_text())
    assert links["superlink"]["own"]["address"] == f"127.0.0.1:{sandbox.port}"
    assert sandbox.superlink[sandbox.superlink.index("--host") + 1] == "127.0.0.1"
    assert sandbox.environment.items() >= {
        ("RAY_ADDRESS", "local"),
        ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
        ("no_proxy", "example.org,127.0.0.1,localhost"),
    }


def test_the_settings_reach_the_app_whole(sandbox, tmp_path):
    app = tomllib.loads((tmp_path / "app/pyproject.toml").read_text())["tool"]["flwr"]["app"]
    assert parse(app["config"]).as_keys() == CONFIG.as_keys()
    assert "client-resources-num-gpus=0.5 init-args-num-cpus=8" in sandbox.submit[-1]
