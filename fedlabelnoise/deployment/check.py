"""`deploy check`: read a site's data as a run would, which also fills its cache."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from typing import Any

from fedlabelnoise import user_code
from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.data.files import labels, listing
from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.deployment.bundle import Bundle
from fedlabelnoise.deployment.stand_ins import with_stand_ins
from fedlabelnoise.engines.machine import using_threads
from fedlabelnoise.errors import InputError
from fedlabelnoise.experiment import user_data
from fedlabelnoise.experiment.experiment import check_accountant
from fedlabelnoise.experiment.federation import Federation, load_dataset
from fedlabelnoise.hosts import consent, site
from fedlabelnoise.hosts.site_settings import SiteSettings


@dataclass(frozen=True)
class Findings:
    result: str
    warnings: list[str]


@contextmanager
def importing_from(bundle: Bundle) -> Iterator[None]:
    """Let the site's `model=module:function` be a file in its folder."""
    sys.path.append(str(bundle.path))
    try:
        yield
    finally:
        sys.path.remove(str(bundle.path))


def check_site(bundle: Bundle, node_config: Mapping[str, Any]) -> Findings:
    """Raise an `InputError` that names the file and row, if the data cannot be used."""
    own, keys = SiteSettings.of(node_config), read_yaml(bundle.settings)
    consent.check_policy(own)
    try:
        consent.check_code(parse(keys), own)
    except consent.RefusalError as error:
        return _unencoded(parse(own.keys), [_declining(error) + _advice_on_code(bundle)])
    with chdir(bundle.path):
        config = site.local_config(with_stand_ins(keys), own)
    check_accountant(config)
    _check_installed(config.model, bundle)
    refusals = _refusals(config, own, has_schema=bundle.schema.exists())
    if not bundle.schema.exists():
        return _unencoded(config, refusals)
    with using_threads(own.threads):
        dataset = load_dataset(config, read_schema(bundle.schema))
        federation = Federation.deployed(config, dataset, 0)
    reviewed = (federation.reviewed >= 0).sum()
    result = f"{len(federation.given):,} samples are ready, {reviewed:,} of them reviewed."
    return Findings(result, [*federation.dataset.notes, *refusals])


def _check_installed(model: str, bundle: Bundle) -> None:
    try:
        if user_code.is_function(model):
            user_code.load("model", model)
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}.{_advice_on_code(bundle)}") from None


def _refusals(config: RunConfig, own: SiteSettings, has_schema: bool) -> list[str]:
    """They are only warnings, as the server may start another run than the one in `run.yaml`."""
    try:
        consent.check_consent(config, own)
        if not has_schema:
            consent.check_statistics(config, own)
    except consent.RefusalError as error:
        return [_declining(error)]
    return []


def _declining(error: consent.RefusalError) -> str:
    return f"This site will decline the planned run: {error}."


def _advice_on_code(bundle: Bundle) -> str:
    if not bundle.offered.is_dir():
        return ""
    return f" Read the code in {bundle.offered}. If you trust it, move it to {bundle.path}."


def _unencoded(config: RunConfig, warnings: list[str]) -> Findings:
    """Without the schema, or the model's code, the samples can only be listed."""
    samples = listing.read(user_data.paths(config)[0], config, None)
    given = labels.column(samples, config.label_column, "label-column")
    return Findings(f"{len(given):,} samples were found.", warnings)
