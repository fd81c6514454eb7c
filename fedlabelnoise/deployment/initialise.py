"""`deploy init`: write the server's bundle and, if they are named, one for each site."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.data.types import Task
from fedlabelnoise.deployment import credentials, site_config
from fedlabelnoise.deployment.bundle import (
    Address,
    Bundle,
    as_yaml,
    check_empty,
    read_file,
    write_new,
)
from fedlabelnoise.deployment.stand_ins import with_stand_ins
from fedlabelnoise.encoders.encoding import files_for_staging
from fedlabelnoise.errors import InputError
from fedlabelnoise.hosts.consent import module_form
from fedlabelnoise.models import pretrained
from fedlabelnoise.models.choice import is_file, is_pretrained
from fedlabelnoise.overlay.topology import NAMES
from fedlabelnoise.setup.preparing import prepare
from fedlabelnoise.strategies import registry
from fedlabelnoise.user_code import is_function, neighbours, source_file


def write_bundles(
    keys: Mapping[str, Any], sites: Mapping[str, str], address: Address, out: Path
) -> None:
    """Check the run's settings, then write everything. `sites` maps names to data folders.

    With no `sites` they will make their own keys, and the authority's key is kept for renewals.
    Otherwise it is thrown away.
    """
    check_empty(out)
    given = parse({**keys, "sites": ",".join(sites)} if sites else keys).given()
    given.pop("out", None)
    config, task = _checked(given)
    shared, moved = _shared_files(config, task)
    shared["run.yaml"] = as_yaml(given | moved)

    days = credentials.ONCE_DAYS if sites else credentials.RENEWABLE_DAYS
    authority = credentials.new_authority(days if sites else credentials.AUTHORITY_DAYS)
    shared["ca.crt"] = authority.public
    signer = credentials.private_key(authority.private, "The authority")
    tls = credentials.certify_server(signer, address.host, days)
    server = _fill(Bundle.create(out / "server", "server", address), "server", shared, tls.private)
    write_new(server.certificate, tls.public)
    if not sites:
        write_new(out / credentials.AUTHORITY_KEY, authority.private, 0o600)
    consent = {"allow-code": ", ".join(code)} if (code := _code_of(config)) else {}
    for name, data in sites.items():
        private, public = credentials.node_keys()
        site = _fill(
            Bundle.create(out / "sites" / name, "site", address, name), "site", shared, private
        )
        site_config.write_settings(site, site_config.first_settings(data, consent))
        write_new(server.public_key(name), public)


def _code_of(config: RunConfig) -> list[str]:
    """List the code that a run needs beyond this package, as `allow-code` spells it."""
    plug_in = [] if config.method in registry.BUILT_IN else [config.method]
    return [*plug_in, module_form(config.model)] if is_function(config.model) else plug_in


def _checked(given: Mapping[str, Any]) -> tuple[RunConfig, Task | None]:
    """There is no task yet if the sites are to agree on the schema."""
    config = with_stand_ins(given)
    if config.schema_:
        experiment = prepare({**given, "sites": config.sites})
        return experiment.config, experiment.task
    if config.text_column or is_pretrained(config.model):
        raise InputError(
            "Text and images need the key schema, so that their model's weights can be sent to "
            "the sites. Write one with `fedlabelnoise schema`."
        )
    return config, None


def _shared_files(config: RunConfig, task: Task | None) -> tuple[dict[str, bytes], dict[str, str]]:
    """Gather the files that the settings name, and give the keys that then name the copies."""
    files, moved = {}, {"weights-dir": "weights"}
    if task:
        files["schema.yaml"] = read_file(Path(config.schema_))
        moved |= {"schema": "schema.yaml", "model": config.model}
        staged = files_for_staging(task, config)
        files |= {f"weights/{place}": content for place, content in staged.items()}
    if file := source_file(config.model):
        for path in (file, *neighbours("model", config.model)):
            files[path.relative_to(file.parent).as_posix()] = read_file(path)
        moved["model"] = f"{file.name}:{config.model.rpartition(':')[2]}"
    if config.topology not in NAMES:
        files["edges.txt"], moved["topology"] = read_file(Path(config.topology)), "edges.txt"
    source = getattr(registry.build(config).p_model, "source", None)
    if source and is_file(source):
        moved["p-model"] = f"weights/{Path(source).name}"
        files[moved["p-model"]] = read_file(Path(source))
    elif source:
        place = pretrained.staged_file(source, "weights").as_posix()
        files[place] = pretrained.weights_for_staging(source, config.weights_dir)
    return files, moved


def _fill(bundle: Bundle, role: str, files: Mapping[str, bytes], key: bytes) -> Bundle:
    for name, content in files.items():
        write_new(bundle.path / name, content)
    write_new(bundle.key(role), key, 0o600)
    return bundle
