"""`deploy init`: write a bundle for the server and one for each site."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.deployment import credentials
from fedlabelnoise.deployment.bundle import FORMAT, Address, Bundle
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment.experiment import Experiment
from fedlabelnoise.models import pretrained
from fedlabelnoise.models.choice import is_timm
from fedlabelnoise.models.frozen import is_file
from fedlabelnoise.overlay.topology import NAMES
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.user_code import source_file

LOCAL_HOSTS = ("127.0.0.1", "localhost", "server")
"""The certificate also covers these: for the server's own processes, a rehearsal, and Compose."""

_SCRIPT = """\
#!/bin/sh
# Starts this {role}. Further arguments are passed on: try --help.
exec fedlabelnoise deploy {role} "$(dirname "$0")" "$@"
"""
_SITE_HEAD = "# This site's node config. Relative paths start at this folder.\n"
_SITE_TAIL = """\
# label-column: label
# reviewed-labels: reviewed.csv
# refuse-methods: cflmv, dflmv
# min-dp-noise: 1.0
"""


def write_bundles(
    keys: Mapping[str, Any], sites: Mapping[str, str], address: Address, out: Path
) -> None:
    """Check the run's settings, then write everything. `sites` maps names to data folders."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and keys are never overwritten. Choose another.")
    given = parse({**keys, "sites": ",".join(sites)}).given()
    given.pop("out", None)
    experiment = prepare(given)
    shared, moved = _shared_files(experiment)
    shared["run.yaml"] = _yaml(given | moved)
    shared["connection.yaml"] = _yaml({"format": FORMAT, "address": str(address)})
    tls = credentials.certificates(dict.fromkeys([address.host, *LOCAL_HOSTS]))
    try:
        server = _start(out / "server", "server", shared, tls.authority, tls.server_key)
        server.certificate.write_bytes(tls.server)
        for name, data in sites.items():
            private, public = credentials.node_keys()
            site = _start(out / "sites" / name, "site", shared, tls.authority, private)
            own = {"data-dir": str(Path(data).expanduser().resolve()) if data else "data"}
            own |= {"out": "runs", "weights-dir": site.weights.name}
            site.site_settings.write_bytes(_SITE_HEAD.encode() + _yaml(own) + _SITE_TAIL.encode())
            _write(server.public_key(name), public)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or out}: {error.strerror}.") from None


def _shared_files(experiment: Experiment) -> tuple[dict[str, bytes], dict[str, str]]:
    """Gather the files that the settings name, and give the keys that then name the copies."""
    config: RunConfig = experiment.config
    files = {"schema.yaml": Path(config.schema_).read_bytes()}
    moved = {"schema": "schema.yaml", "weights-dir": "weights", "model": config.model}
    if file := source_file(config.model):
        files[file.name] = file.read_bytes()
        moved["model"] = f"{file.name}:{config.model.rpartition(':')[2]}"
    if config.topology not in NAMES:
        files["edges.txt"], moved["topology"] = Path(config.topology).read_bytes(), "edges.txt"
    networks = {config.model} if is_timm(config.model) else set()
    if source := getattr(experiment.recipe.p_model, "source", None):
        if is_file(source):
            moved["p-model"] = f"weights/{Path(source).name}"
            files[moved["p-model"]] = Path(source).read_bytes()
        else:
            networks.add(source)
    for name in networks:
        path = pretrained.staged_file(name, "weights").as_posix()
        files[path] = pretrained.weights_for_staging(name, config.weights_dir)
    return files, moved


def _start(path: Path, role: str, files: Mapping[str, bytes], ca: bytes, key: bytes) -> Bundle:
    bundle = Bundle(path)
    for name, content in files.items():
        _write(path / name, content)
    _write(bundle.authority, ca)
    _write(bundle.key(role), key, 0o600)
    _write(bundle.script, _SCRIPT.format(role=role).encode(), 0o755)
    return bundle


def _write(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode, exist_ok=False)
    path.write_bytes(content)


def _yaml(keys: Mapping[str, Any]) -> bytes:
    return yaml.safe_dump(dict(keys), sort_keys=False, allow_unicode=True).encode()
