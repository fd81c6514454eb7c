"""Judges that fit a ridge regression: what they share, and those on the inputs and on words."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fedlabelnoise.auditing import logistic, ridge
from fedlabelnoise.auditing.ridge import PENALTIES, Ridge, Spectrum
from fedlabelnoise.core.arrays import Array, Floats, Ints, Mask, Weights
from fedlabelnoise.core.judge import Holdings, Question, Sums, named
from fedlabelnoise.core.protocol import ArraySpec
from fedlabelnoise.core.samples import Task
from fedlabelnoise.core.state import as_arrays, from_arrays, record
from fedlabelnoise.models import panel as model
from fedlabelnoise.models.random_features import WAVES, WIDEST, features, linear_width

FIRST_PENALTY = 1.0
"""It serves a run that ends before a penalty is chosen."""
TRIAL_SAMPLES = 10_000
"""About so many samples, over all clients, are enough to choose the features and the penalty."""
MOST_WORDS = 2_048
_LARGE_GROUP = 256


@record
class RidgeFit:
    """It goes through two exchanges. One adds up the sums, and one makes the choices."""

    widths: tuple[int, ...]
    """How many of the first features each candidate has. The widest is last."""
    basis: dict[str, Array] = field(default_factory=dict)
    """What a client needs to compute the features."""
    reach: float = 0
    """No entry of the sums is larger; 0 if that is not known."""
    cross: Floats | None = None
    """(D + 1, K): the sum of z t', with the targets as they now are."""
    spectra: tuple[Spectrum, ...] = ()
    """Of each candidate. Only one is left once it has been chosen."""
    penalty: float = FIRST_PENALTY
    is_chosen: bool = False
    refits: int = 0
    factor: float = 1.0
    """On its opinions. It keeps their spread the same when the targets change."""

    @property
    def spectrum(self) -> Spectrum:
        return self.spectra[0]

    @property
    def totals(self) -> Floats:
        """(K,): the sum of the targets."""
        assert self.cross is not None
        return np.asarray(self.cross[-1])

    @property
    def solution(self) -> Floats:
        """(D, K): the weights of the coordinates in an opinion."""
        assert self.cross is not None
        return self.factor * self.spectrum.solution(self.cross, self.penalty)

    @property
    def layer(self) -> Floats:
        """(D + 1, K): the weights of the features in an opinion, and the bias."""
        return logistic.on_features(np.vstack([self.solution, 0 * self.totals]), self.spectrum)

    @property
    def spread(self) -> float:
        """The deviation of its fitted values."""
        variance = (self.spectrum.energies @ np.square(self.solution)).mean() / self.spectrum.count
        return float(np.sqrt(variance + 1e-12))

    def refitted(self, correction: Floats) -> "RidgeFit":
        """Take in the sum of `RidgeJudge.retarget`."""
        assert self.cross is not None
        after = replace(self, cross=self.cross + correction, refits=self.refits + 1)
        return replace(after, factor=self.factor * self.spread / after.spread)


def _declared_candidate(name: str) -> tuple[ArraySpec, ...]:
    return (
        ArraySpec(f"{name}-count", ()),
        ArraySpec(f"{name}-centre", (None,)),
        ArraySpec(f"{name}-axes", (None, None), "float32"),
        ArraySpec(f"{name}-energies", (None,)),
        ArraySpec(f"{name}-rotated", (None, "classes"), "float32"),
    )


class RidgeJudge(ABC):
    """A subclass says what the features are."""

    name: str
    basis: tuple[ArraySpec, ...] = ()
    precision = "float64"
    """Of the sum of z z'."""
    most_influence = np.inf

    @abstractmethod
    def features(self, holdings: Holdings, rows: Ints, width: int) -> Floats:
        """At a client, give at least the first `width` of them."""

    @abstractmethod
    def scales(self, fit: RidgeFit, gram: Floats) -> Floats:
        """Give each feature's factor."""

    @property
    def receives(self) -> tuple[ArraySpec, ...]:
        candidates = (*_declared_candidate("fit0"), *_declared_candidate("fit1"))
        return *self.basis, *candidates, ArraySpec("choice", (3,))

    @property
    def sends(self) -> tuple[ArraySpec, ...]:
        return (
            ArraySpec("gram", ("triangle",), self.precision, within="reach"),
            ArraySpec("cross", ("terms", "classes"), within="reach"),
            ArraySpec("errors", ("candidates", len(PENALTIES))),
        )

    # At the server

    def ask(self, fit: RidgeFit) -> Question | None:
        if fit.cross is None:
            terms = fit.widths[-1] + 1
            sides = {"terms": terms, "triangle": terms * (terms + 1) // 2}
            return Question(fit.basis, sides | ({"reach": fit.reach} if fit.reach else {}))
        if fit.is_chosen:
            return None
        return Question(_candidates(fit, fit.spectra), {"candidates": len(fit.spectra)})

    def learn(self, fit: RidgeFit, sums: Sums) -> RidgeFit:
        if fit.cross is None:
            gram = ridge.unpacked(sums["gram"])
            scale = self.scales(fit, gram)
            spectra = tuple(Spectrum.of(gram, scale[:width]) for width in fit.widths)
            return replace(fit, cross=sums["cross"], spectra=spectra)
        best, penalty = np.unravel_index(sums["errors"].argmin(), sums["errors"].shape)
        return replace(
            fit,
            cross=np.vstack([fit.cross[: fit.widths[best]], fit.totals]),
            spectra=(fit.spectra[best],),
            penalty=float(PENALTIES[penalty]),
            is_chosen=True,
        )

    def brief(self, fit: RidgeFit) -> Mapping[str, Array]:
        choice = np.array([fit.penalty, fit.factor, fit.refits + fit.is_chosen], float)
        return _candidates(fit, fit.spectra[:1]) | {"choice": choice}

    # At a client

    def answer(self, holdings: Holdings) -> Mapping[str, Array]:
        return self._add_up(holdings) if "terms" in holdings.values else self._try_out(holdings)

    def opinions(self, holdings: Holdings) -> Floats:
        penalty, factor, number = holdings.arrays["choice"]
        memory = holdings.memory
        if memory.get("number") != number:
            fit = self._sent(holdings, "fit0", np.array([penalty]))
            opinions = np.zeros((len(holdings), holdings.target.width), np.float32)
            if self.has_joined(holdings):
                expected = self._mean_of_others(holdings, fit)
                for rows, (own,) in self._left_out(holdings, fit, self.judged(holdings)):
                    opinions[rows] = own - expected[rows]
            else:  # it has nothing to leave out
                for rows in holdings.pieces(np.flatnonzero(self.judged(holdings))):
                    opinions[rows] = fit.fitted(self._features(holdings, rows, fit))[0]
                    opinions[rows] -= fit.solutions[0, -1]
            memory |= {"opinions": np.float32(factor) * opinions, "number": np.array(number)}
        return memory["opinions"]

    def retarget(self, holdings: Holdings, targets: Floats) -> Floats:
        """Take new targets, and give what they change in the sum of z t'."""
        width, change = len(holdings.arrays["fit0-centre"]), targets - self.targets(holdings)
        correction = np.zeros((width + 1, targets.shape[1]))
        if self.has_joined(holdings):
            for rows in holdings.pieces():
                correction[:-1] += self.features(holdings, rows, width)[:, :width].T @ change[rows]
            correction[-1] = change.sum(axis=0, dtype=np.float64)
            holdings.memory["targets"] = targets
        return correction

    def targets(self, holdings: Holdings) -> Floats:
        """Those that the server's sums hold."""
        targets = holdings.memory.get("targets")
        return holdings.encoded if targets is None else targets

    def has_joined(self, holdings: Holdings) -> bool:
        return "joined" in holdings.memory

    def join(self, holdings: Holdings) -> Ints:
        """Note that the client is in the sums, and give the samples that go into them."""
        holdings.memory["joined"] = np.array(1)
        return np.arange(len(holdings))

    def judged(self, holdings: Holdings) -> Mask:
        """Mark the groups on which it has an opinion."""
        return np.ones(len(holdings), bool)

    def _add_up(self, holdings: Holdings) -> Mapping[str, Array]:
        """Send the two sums from which every ridge regression on these features follows."""
        width, targets = int(holdings.values["terms"]) - 1, holdings.encoded
        pieces = holdings.pieces(self.join(holdings))
        pairs = ((self.features(holdings, rows, width), targets[rows]) for rows in pieces)
        gram, cross = ridge.add_up(pairs, width, targets.shape[1])
        return {"gram": ridge.packed(gram).astype(self.precision, copy=False), "cross": cross}

    def _try_out(self, holdings: Holdings) -> Mapping[str, Array]:
        """For each candidate and each penalty, compare left-out predictions with the labels."""
        count, targets = float(holdings.arrays["fit0-count"]), holdings.encoded
        is_drawn = holdings.lots("trial") < TRIAL_SAMPLES / count
        chosen = (is_drawn | (holdings.sizes > TRIAL_SAMPLES / 10)) & self.judged(holdings)
        errors = np.zeros((int(holdings.values["candidates"]), len(PENALTIES)))
        for place, own in enumerate(errors if self.has_joined(holdings) else ()):
            fit = self._sent(holdings, f"fit{place}", PENALTIES)
            for rows, predicted in self._left_out(holdings, fit, chosen):
                own += np.square(predicted - targets[rows]).sum(axis=(1, 2), dtype=np.float64)
        return {"errors": errors}

    def _left_out(
        self, holdings: Holdings, fit: Ridge, chosen: Mask
    ) -> Iterator[tuple[Ints, Floats]]:
        """Give some samples' places at a time, and (P, n, K) predictions without their groups.

        H does not depend on the targets, so that of lone samples is kept for the next refit.
        """
        targets, is_final = self.targets(holdings), "choice" in holdings.arrays
        known = holdings.memory.get("influence") if is_final else None
        found = np.zeros(len(holdings), np.float32)
        for block in holdings.blocks(chosen):
            if (size := block.shape[1]) > max(_LARGE_GROUP, len(fit.rotated)):
                for group in block:
                    yield from self._without(holdings, fit, group)
                continue
            rows = block.ravel()
            features = self._features(holdings, rows, fit)
            if size == 1 and known is not None:
                influence = known[rows].reshape(1, -1, 1, 1)
            else:
                influence = fit.influence(fit.coordinates(features).reshape(*block.shape, -1))
            found[block[:, 0]] = influence[0, :, 0, 0]
            fitted = fit.fitted(features).reshape(len(influence), *block.shape, -1)
            predicted = fit.left_out(fitted, influence, targets[block])
            yield rows, predicted.reshape(len(influence), len(rows), -1)
        if is_final and holdings.arrays["choice"][-1]:
            holdings.memory["influence"] = found

    def _without(
        self, holdings: Holdings, fit: Ridge, group: Ints
    ) -> Iterator[tuple[Ints, Floats]]:
        def coordinates(rows: Ints) -> Floats:
            return fit.coordinates(self._features(holdings, rows, fit))

        targets = self.targets(holdings)
        refits = fit.without((coordinates(rows), targets[rows]) for rows in holdings.pieces(group))
        return ((rows, coordinates(rows) @ refits) for rows in holdings.pieces(group))

    def _mean_of_others(self, holdings: Holdings, fit: Ridge) -> Floats:
        """(N, K): what would be said of a sample without its group, and without any features."""
        together = holdings.by_group(self.targets(holdings))[holdings.groups]
        others = (fit.spectrum.count - holdings.sizes).clip(1).astype(np.float32)
        return np.asarray((fit.rotated[-1] - together) / others[:, None])

    def _features(self, holdings: Holdings, rows: Ints, fit: Ridge) -> Floats:
        return self.features(holdings, rows, len(fit.spectrum.centre))

    def _sent(self, holdings: Holdings, name: str, penalties: Floats) -> Ridge:
        spectrum = from_arrays(name, Spectrum, holdings.arrays)
        return Ridge(spectrum, holdings.arrays[f"{name}-rotated"], penalties, self.most_influence)


def _candidates(fit: RidgeFit, spectra: tuple[Spectrum, ...]) -> dict[str, Array]:
    assert fit.cross is not None
    arrays = dict(fit.basis)
    for place, spectrum in enumerate(spectra):
        rotated = np.vstack([spectrum.rotated(fit.cross), fit.totals], dtype=np.float32)
        arrays |= as_arrays(f"fit{place}", spectrum) | named(f"fit{place}", {"rotated": rotated})
    return arrays


@dataclass(frozen=True)
class InputsJudge(RidgeJudge):
    """Ridge on the inputs, with Fourier features if they lower the left-out error."""

    name = "inputs"

    def start(self, task: Task, tries_waves: bool) -> RidgeFit:
        """Beside the widest inputs, so few waves add nothing and would treble the time."""
        linear = linear_width(task.width)
        return RidgeFit((linear, linear + WAVES) if tries_waves and linear < WIDEST else (linear,))

    def features(self, holdings: Holdings, rows: Ints, width: int) -> Floats:
        has_waves = width > linear_width(holdings.task.width)
        return features(holdings.client.weights, holdings.inputs(rows), has_waves)

    def scales(self, fit: RidgeFit, gram: Floats) -> Floats:
        return ridge.scales(gram, fit.widths[0])

    def part(self, fit: RidgeFit, mixing: Floats) -> Weights:
        layer = (fit.layer @ mixing).astype(np.float32)
        return {"head.weight": layer[:-1].T, "head.bias": layer[-1]}


def layer_part(name: str, layer: Floats, basis: Mapping[str, Array]) -> Weights:
    own = {"weight": layer[:-1].astype(np.float32), "bias": layer[-1].astype(np.float32)}
    return {f"{name}.{key}": array for key, array in (own | dict(basis)).items()}


@dataclass(frozen=True)
class WordsJudge(RidgeJudge):
    """Ridge on the TF-IDF of the commonest words and pairs of words. An exchange finds them."""

    name = "words"
    basis = (ArraySpec("buckets", (None,), "int32"), ArraySpec("idf", (None,), "float32"))
    precision = "float32"

    @property
    def sends(self) -> tuple[ArraySpec, ...]:
        return ArraySpec("texts", ("counts",), "int32"), *super().sends

    def start(self) -> RidgeFit:
        return RidgeFit(())

    def ask(self, fit: RidgeFit) -> Question | None:
        return super().ask(fit) if fit.widths else Question(values={"counts": model.BUCKETS + 1})

    def learn(self, fit: RidgeFit, sums: Sums) -> RidgeFit:
        """A word in fewer than three texts can say next to nothing of a text that is left out."""
        if fit.widths:
            return super().learn(fit, sums)
        counts, texts = sums["texts"][:-1], int(sums["texts"][-1])
        size = int(np.clip((counts >= 3).sum(), 1, min(MOST_WORDS, texts)))
        buckets = np.sort(np.argsort(-counts, kind="stable")[:size]).astype(np.int32)
        idf = (1 + np.log((1 + texts) / (1 + counts[buckets]))).astype(np.float32)
        return RidgeFit((size,), {"buckets": buckets, "idf": idf}, reach=texts + 1)

    def answer(self, holdings: Holdings) -> Mapping[str, Array]:
        if "counts" not in holdings.values:
            return super().answer(holdings)
        buckets = self._listed(holdings)[len(holdings) + 1 :]
        counts = np.bincount(buckets, minlength=model.BUCKETS)
        return {"texts": np.append(counts, len(holdings)).astype(np.int32)}

    def features(self, holdings: Holdings, rows: Ints, width: int) -> Floats:
        from scipy import sparse

        starts, buckets = np.split(self._listed(holdings), [len(holdings) + 1])
        own = np.concatenate([buckets[starts[row] : starts[row + 1]] for row in rows.tolist()])
        entries = np.ones(len(own), np.float32), own, np.append(0, np.diff(starts)[rows].cumsum())
        present = sparse.csr_array(entries, (len(rows), model.BUCKETS))
        return model.tf_idf(present, holdings.arrays["buckets"], holdings.arrays["idf"])

    def scales(self, fit: RidgeFit, gram: Floats) -> Floats:
        return np.ones(len(gram) - 1)

    def part(self, fit: RidgeFit, mixing: Floats) -> Weights:
        return layer_part(self.name, fit.layer @ mixing, fit.basis)

    def _listed(self, holdings: Holdings) -> Ints:
        """Give where each text's buckets start and where the last end, and then all buckets."""

        def compute() -> Array:
            texts = holdings.client.partition.texts
            assert texts is not None
            present = model.hashed_words(texts.tolist())
            return np.append(present.indptr, present.indices)

        return holdings.cached("words", compute)
