"""`dp-epsilon`: differential privacy for each row, by one Gaussian release from each site."""

from collections.abc import Iterable

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.strategies import registry

METHOD = "jackknife"
"""It adds the noise itself."""

BUDGET_DELTA = RunConfig().dp_delta
"""A site's budget is counted at this delta, whichever one the server names."""


def obstacle(config: RunConfig) -> str | None:
    """Say why `dp-epsilon` would not hold for this run, or return None."""
    if registry.canonical(config.method) != METHOD:
        return f"only method={METHOD} has it; for method={config.method} there is dp-noise"
    if config.dp_noise:
        return "dp-noise is set too"
    if config.validation:
        return "with validation, one more row changes which of the others are held out"
    return None


def noise_multiplier(config: RunConfig) -> float | None:
    """Give the noise's deviation in one release, over the most that one row can change it."""
    if config.dp_noise:
        return config.dp_noise / 2  # two clipped steps lie at most two clips apart
    if not config.dp_epsilon:
        return None
    from dp_accounting.gaussian_mechanism import get_sigma_gaussian

    return float(get_sigma_gaussian(config.dp_epsilon, config.dp_delta))


def epsilon(multipliers: Iterable[float], delta: float = BUDGET_DELTA) -> float:
    """Account for releases together. They compose to one Gaussian mechanism."""
    from dp_accounting.gaussian_mechanism import get_epsilon_gaussian

    precision = sum(multiplier**-2 for multiplier in multipliers)
    return float(get_epsilon_gaussian(precision**-0.5, delta)) if precision else 0.0
