"""Merges: how a peer combines its own model with those that arrived."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fedlabelnoise.arrays import Weights
from fedlabelnoise.clients.client import Client
from fedlabelnoise.strategies.rules import Rule


class Offer(NamedTuple):
    """A peer's model, with its clean count."""

    peer: int
    weights: Weights
    kept: int


class Merge(Protocol):
    """Picks the models to merge and their weights. The run's server rule then combines them."""

    def __call__(self, own: Offer, arrived: Sequence[Offer], client: Client) -> list[Offer]: ...


def merged(offers: Sequence[Offer], rule: Rule, own: Weights) -> Weights:
    """Combine offers in peer order. If none has any weight, the peer's own model stays."""
    counted = sorted((offer for offer in offers if offer.kept), key=lambda offer: offer.peer)
    if not counted:
        return own
    return rule(own, [o.weights for o in counted], [o.kept for o in counted], {})[0]


def by_clean_count(own: Offer, arrived: Sequence[Offer], client: Client) -> list[Offer]:
    """Merge everything, weighted as in DFLMV's equation 6."""
    return [own, *arrived]


def equally(own: Offer, arrived: Sequence[Offer], client: Client) -> list[Offer]:
    """Merge everything that was trained, with equal weights, as PENS does."""
    return [offer._replace(kept=min(offer.kept, 1)) for offer in (own, *arrived)]


@dataclass(frozen=True)
class BestOnOwnData:
    """The selection rule of PENS.

    For `rounds` merges a peer samples up to `sample` of the models that arrived, merges
    with the `best` of them, and counts its picks. After that it merges with up to `sample`
    of the peers that it picked more than best * rounds / (peers - 1) - 1 times.

    Paper: Onoszko et al., 2021, arXiv:2107.08517.
    Departures: models are scored by accuracy on the peer's own given labels, so that no
    data travels; a peer that was never picked is never a neighbour.
    """

    peers: int
    rounds: int
    best: int = 2
    sample: int = 20

    def __call__(self, own: Offer, arrived: Sequence[Offer], client: Client) -> list[Offer]:
        state = client.state.get("merge", {})
        picks, merges = state.get("picks", np.zeros(0, np.int64)), int(state.get("merges", 0))
        order = [arrived[i] for i in client.rng("merge").permutation(len(arrived))]
        if merges >= self.rounds:
            chance = self.best * self.rounds / max(self.peers - 1, 1)
            chosen = [o for o in order if np.sum(picks == o.peer) > max(chance - 1, 0)]
            return equally(own, chosen[: self.sample], client)
        tried = client.probabilities([offer.weights for offer in order[: self.sample]])
        errors = [np.sum(probs.argmax(axis=1) != client.partition.given) for probs in tried]
        chosen = [order[i] for i in np.argsort(errors, kind="stable")[: self.best]]
        picks = np.append(picks, [offer.peer for offer in chosen])
        client.state["merge"] = {"picks": picks, "merges": np.asarray(merges + 1)}
        return equally(own, chosen, client)
