"""`deploy check`: read a site's data as a run would, which also fills its cache."""

from collections.abc import Mapping
from contextlib import chdir
from typing import Any

from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.deployment.bundle import Bundle
from fedlabelnoise.engines.resources import using_threads
from fedlabelnoise.runs import settings, site
from fedlabelnoise.runs.consent import check_policy
from fedlabelnoise.runs.experiment import check_accountant
from fedlabelnoise.runs.federation import Federation, load_dataset
from fedlabelnoise.runs.key_files import read_yaml
from fedlabelnoise.runs.site_settings import SiteSettings


def check_site(bundle: Bundle, node_config: Mapping[str, Any]) -> Federation:
    """Raise an `InputError` that names the file and row, if the data cannot be used."""
    own = SiteSettings.of(node_config)
    check_policy(own)
    with chdir(bundle.path):
        config = site.local_config(settings.resolve(read_yaml(bundle.settings)), own)
    check_accountant(config)
    with using_threads(own.threads):
        return Federation.deployed(config, load_dataset(config, read_schema(bundle.schema)), 0)
