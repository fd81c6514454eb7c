"""`deploy check`: read a site's data as a run would, which also fills its cache."""

from collections.abc import Mapping
from contextlib import chdir
from typing import Any

from fedlabelnoise.config.key_files import read_yaml
from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.deployment.bundle import Bundle
from fedlabelnoise.engines.machine import using_threads
from fedlabelnoise.experiment.experiment import check_accountant
from fedlabelnoise.experiment.federation import Federation, load_dataset
from fedlabelnoise.hosts import site
from fedlabelnoise.hosts.consent import check_policy
from fedlabelnoise.hosts.site_settings import SiteSettings
from fedlabelnoise.setup import settings


def check_site(bundle: Bundle, node_config: Mapping[str, Any]) -> Federation:
    """Raise an `InputError` that names the file and row, if the data cannot be used."""
    own = SiteSettings.of(node_config)
    check_policy(own)
    with chdir(bundle.path):
        config = site.local_config(settings.resolve(read_yaml(bundle.settings)), own)
    check_accountant(config)
    with using_threads(own.threads):
        return Federation.deployed(config, load_dataset(config, read_schema(bundle.schema)), 0)
