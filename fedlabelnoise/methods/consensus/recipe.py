"""The default method. `docs/explanation/consensus.md` has its reasons and its measurements."""

from typing import Annotated

from pydantic import Field

from fedlabelnoise import CrossEntropy, LogitAdjusted, Recipe, RunConfig
from fedlabelnoise.methods.consensus.denoiser import Consensus

UNSEEN = 5
"""Made-up samples of each class. With fewer, a small client never learns against those it lacks."""


def consensus(
    config: RunConfig,
    *,
    balance: bool = True,
    server_momentum: Annotated[float, Field(ge=0, lt=1)] = 0.7,
) -> Recipe:
    """Repairs labels from neighbours, the shared model and each client's own noise matrix."""
    share = config.fraction if config.topology == "star" else 1.0  # every peer trains each round
    return Recipe(
        denoiser=Consensus(
            balanced=balance,
            passes=share * config.local_epochs,
            warmup=config.warmup_rounds,
        ),
        loss=LogitAdjusted(UNSEEN) if balance else CrossEntropy(),
        momentum=server_momentum,
    )
