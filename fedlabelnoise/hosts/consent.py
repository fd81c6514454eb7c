"""Whether a site's own settings let it take part in a run."""

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.errors import FedLabelNoiseError, unknown
from fedlabelnoise.experiment.experiment import privacy_of
from fedlabelnoise.hosts.site_settings import SiteSettings
from fedlabelnoise.strategies import registry
from fedlabelnoise.user_code import is_function


class RefusalError(FedLabelNoiseError):
    """The site declines. The message is meant for the server, so it names no file or sample."""


def check_policy(settings: SiteSettings) -> None:
    """Refuse a misspelled method, which would let the method that was meant through."""
    for name in (*settings.allow_methods, *settings.refuse_methods):
        if name not in registry.names():
            raise unknown("method in the site's settings", name, registry.names())


def check_consent(config: RunConfig, settings: SiteSettings, releases: int) -> None:
    """Refuse a run that the site's own settings rule out, after that many private updates."""
    allowed, privacy = settings.allow_methods, privacy_of(config)
    check_policy(settings)
    if is_function(config.method):
        raise RefusalError("it runs installed methods only")
    method = registry.canonical(config.method)
    if method in settings.refuse_methods or (allowed and method not in allowed):
        raise RefusalError(f"it refuses method={method}")
    if (least := settings.min_dp_noise) and config.dp_noise < least:
        raise RefusalError(f"it refuses a run with dp-noise below {least:g}")
    most = settings.max_epsilon
    if most is not None and (privacy is None or privacy.epsilon(releases) > most):
        raise RefusalError(f"it refuses to go past an epsilon of {most:g}")
    if most is not None and config.dp_delta > RunConfig().dp_delta:
        raise RefusalError(f"it refuses a dp-delta above {RunConfig().dp_delta:g}")
