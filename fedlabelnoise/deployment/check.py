"""`deploy check`: read a site's data as a run would, which also fills its cache."""

from collections.abc import Mapping
from contextlib import chdir
from typing import Any

from fedlabelnoise.data.schema_file import read_schema
from fedlabelnoise.deployment.bundle import Bundle
from fedlabelnoise.engines.resources import using_threads
from fedlabelnoise.runs import settings, site
from fedlabelnoise.runs.federation import Federation, load_dataset
from fedlabelnoise.runs.key_files import read_yaml
from fedlabelnoise.runs.site_settings import SiteSettings


def check_site(bundle: Bundle, node_config: Mapping[str, Any]) -> Federation:
    """Raise an `InputError` that names the file and row, if the data cannot be used."""
    own = SiteSettings.of(node_config)
    site.check_policy(own)
    with chdir(bundle.path):
        config = site.local_config(settings.resolve(read_yaml(bundle.settings)), own)
    with using_threads(own.threads):
        return Federation.deployed(config, load_dataset(config, read_schema(bundle.schema)), 0)
