"""Whether a site's own settings let it take part in a run."""

from collections.abc import Sequence

from fedlabelnoise import extras
from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.errors import FedLabelNoiseError, unknown
from fedlabelnoise.experiment import row_privacy
from fedlabelnoise.experiment.experiment import privacy_of
from fedlabelnoise.hosts.site_settings import SiteSettings
from fedlabelnoise.strategies import registry
from fedlabelnoise.user_code import is_function, source_file

ANY_CODE = "any"
_ROUNDING = 1e-9
"""The accountant finds an epsilon by search, so one of 8 may come back as 8.000000000001."""


class RefusalError(FedLabelNoiseError):
    """The site declines. The message is meant for the server, so it names no file or sample."""


def check_policy(settings: SiteSettings) -> None:
    """Refuse a misspelled method, which would let the method that was meant through."""
    for name in (*settings.allow_methods, *settings.refuse_methods):
        if name not in registry.names():
            raise unknown("method in the site's settings", name, registry.names())
    if settings.row_epsilon_budget is not None:
        extras.require("privacy", "row-epsilon-budget")


def check_consent(config: RunConfig, settings: SiteSettings, releases: int = 0) -> None:
    """Refuse a run that the site's own settings rule out, after that many private updates.

    No code that the run names is loaded before it is allowed.
    """
    check_policy(settings)
    _check_method(config, settings)
    check_code(config, settings)
    _check_noise(config, settings, releases)
    _check_sums(config, settings)


def check_code(config: RunConfig, settings: SiteSettings) -> None:
    """Refuse a plug-in, or a model from a module, that the site has not named."""
    allowed = settings.allow_code
    if ANY_CODE in map(registry.canonical, allowed):
        return
    method, model = registry.canonical(config.method), module_form(config.model)
    if method not in registry.BUILT_IN and method not in map(registry.canonical, allowed):
        raise RefusalError(f"it runs the plug-in {method} only if its allow-code names it")
    if is_function(model) and model not in map(module_form, allowed):
        raise RefusalError(f"it runs model={model} only if its allow-code names it")


def check_budget(settings: SiteSettings, multipliers: Sequence[float]) -> None:
    """Refuse to go on if these releases, past and planned, exceed the budget for each row."""
    budget = settings.row_epsilon_budget
    if budget is not None and row_privacy.epsilon(multipliers) > budget + _ROUNDING:
        raise RefusalError(f"it refuses to go past its row-epsilon-budget of {budget:g}")


def check_statistics(config: RunConfig, settings: SiteSettings) -> None:
    """Refuse to help agree on a schema, unless the site has said that it would."""
    limits = (settings.row_epsilon_budget, settings.max_epsilon, settings.min_dp_noise or None)
    if config.dp_epsilon or any(limit is not None for limit in limits):
        raise RefusalError("its statistics carry no noise, so it needs a schema that is public")
    if not settings.share_statistics:
        raise RefusalError("it shares no statistics for a schema unless it sets share-statistics")
    _check_secure(config, settings)


def module_form(model: str) -> str:
    """Name a model in a file by its module, which a site finds in its own folder."""
    file = source_file(model)
    return f"{file.stem}:{model.rpartition(':')[2]}" if file else model


def _check_method(config: RunConfig, settings: SiteSettings) -> None:
    if is_function(config.method):
        raise RefusalError("it runs installed methods only")
    method, allowed = registry.canonical(config.method), settings.allow_methods
    if method in settings.refuse_methods or (allowed and method not in allowed):
        raise RefusalError(f"it refuses method={method}")


def _check_noise(config: RunConfig, settings: SiteSettings, releases: int) -> None:
    privacy, most = privacy_of(config), settings.max_epsilon
    if (least := settings.min_dp_noise) and config.dp_noise < least:
        raise RefusalError(f"it refuses a run with dp-noise below {least:g}")
    if most is not None and (privacy is None or privacy.epsilon(releases) > most):
        raise RefusalError(f"it refuses to go past an epsilon of {most:g}")
    if most is not None and config.dp_delta > RunConfig().dp_delta:
        raise RefusalError(f"it refuses a dp-delta above {RunConfig().dp_delta:g}")
    if config.dp_epsilon and (reason := row_privacy.obstacle(config)):
        raise RefusalError(f"dp-epsilon cannot cover this run: {reason}")
    if settings.row_epsilon_budget is not None and not (config.dp_epsilon or config.dp_noise):
        raise RefusalError("it has a row-epsilon-budget, and refuses a run without dp-epsilon")


def _check_sums(config: RunConfig, settings: SiteSettings) -> None:
    _check_secure(config, settings)
    if config.secure_aggregation or settings.allow_plain_sums:
        return
    if any(spec.need == "sum" for spec in registry.build(config).sent_arrays):
        raise RefusalError(
            f"it sends the sums of method={config.method} only with secure-aggregation=true, "
            "unless it sets allow-plain-sums"
        )


def _check_secure(config: RunConfig, settings: SiteSettings) -> None:
    if settings.require_secure_aggregation and not config.secure_aggregation:
        raise RefusalError("it requires secure-aggregation=true")
