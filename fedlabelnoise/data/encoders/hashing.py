"""Text as hashed counts of its words and their parts. It needs no download and no vocabulary.

Saved models rely on every detail here: a change needs a new name for the encoder.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from math import log

import numpy as np

from fedlabelnoise.core.arrays import Floats

NAME = "hashing"
WIDTH = 2048
_WIDE_GRAMS = (1, 2)
_OTHER_GRAMS = (3, 4)


def hashed(texts: Sequence[str]) -> Floats:
    """Encode texts as `model=hashing` does: as rows of length 1, or of zeros if empty."""
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.preprocessing import normalize

    terms_of = cache(lambda token: tuple(terms(token)))  # most tokens recur
    weight_of = cache(lambda count: 1 + log(count))
    counts = (Counter(chain.from_iterable(map(terms_of, tokens(text)))) for text in texts)
    weights = (zip(each, map(weight_of, each.values()), strict=True) for each in counts)
    hasher = FeatureHasher(WIDTH, input_type="pair", dtype=np.float32)
    rows: Floats = normalize(hasher.transform(weights)).toarray()
    return rows


def tokens(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().split()


def terms(token: str) -> Iterator[str]:
    """List the words in a token, their runs of characters, and its signs.

    Runs of characters serve scripts without spaces, such as Thai, where a "word" is a phrase.
    A Chinese, Japanese or Korean character says as much as several letters, so its runs are short.
    """
    for kind, characters in groupby(token, _kind):
        word = "".join(characters)
        if kind == "wide":
            yield from _runs(word, _WIDE_GRAMS)
        elif kind == "letter":
            yield f"[{word}]"
            yield from _runs(f" {word} ", _OTHER_GRAMS)
        else:
            yield from word


def _kind(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN":  # marks are the vowels of many scripts
        return "sign"
    return "wide" if unicodedata.east_asian_width(character) == "W" else "letter"


def _runs(word: str, lengths: Sequence[int]) -> Iterator[str]:
    return (word[at : at + length] for length in lengths for at in range(len(word) - length + 1))
