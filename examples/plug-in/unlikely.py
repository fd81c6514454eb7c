"""Drop the samples whose given label the G-model finds unlikely, averaged over the rounds."""

from dataclasses import dataclass

import numpy as np

from fedlabelnoise import Evidence, Recipe, RunConfig, Verdict


@dataclass
class Unlikely:
    threshold: float
    needs = ("probs",)

    def __call__(self, evidence: Evidence, state: dict) -> tuple[Verdict, dict]:
        now = evidence.probs[np.arange(len(evidence.given)), evidence.given]
        belief = (now + state.get("belief", now)) / 2
        keep = belief >= self.threshold
        verdict = Verdict(
            keep=keep,
            labels=np.where(keep, evidence.given, evidence.probs.argmax(axis=1)),
            score=1 - belief,
            values={"hopeless": np.sum(belief < 0.01)},
        )
        return verdict, {"belief": belief}


def unlikely(config: RunConfig, threshold: float = 0.15) -> Recipe:
    """Drop labels that the G-model finds unlikely."""
    return Recipe(denoiser=Unlikely(threshold), sends=("hopeless",))
