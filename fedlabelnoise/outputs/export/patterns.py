"""Regular expressions that match a category as loosely as `spelling.look_up` does.

ONNX can neither normalise Unicode nor fold case without a locale. So each category's pattern
lists the spellings that fold to it. The syntax is RE2's.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from fedlabelnoise.data.spelling import fold

_COMMON_CHARACTERS = 0x10000
"""Unicode's basic plane. Beyond it a character matches only itself."""
_LONGEST_FOLD = 4


def patterns_for(names: Sequence[str]) -> Iterator[str]:
    """Give a pattern for each name. Names that fold alike must be spelled exactly."""
    fits, spaces = Counter(map(fold, names)), f"{_space()}*"
    for name in names:
        spellings = [_literal(name)]
        if fits[folded := fold(name)] == 1:
            spellings.append(_loose(folded))
        yield spaces + _either(spellings) + spaces


def _loose(folded: str) -> str:
    pattern = f"{_space()}+".join("".join(_parts(word)) for word in folded.split(" "))
    if re.fullmatch(r"[+-]?\d+", folded):  # 1.0 and 1,00 are 1
        pattern += f"(?:{_either(map(_part, '.,'))}{_part('0')}{{1,2}})?"
    return pattern


def _parts(word: str) -> Iterator[str]:
    """Go through a word. Where one character folds to several, as ß to ss, either may stand."""
    at = 0
    while at < len(word):
        runs = (word[at : at + length] for length in range(_LONGEST_FOLD, 1, -1))
        run = next((run for run in runs if len(run) > 1 and run in _sources()), word[at])
        one_by_one = "".join(map(_part, run))
        yield _either([_one_of(_sources()[run]), one_by_one]) if len(run) > 1 else one_by_one
        at += len(run)


def _part(character: str) -> str:
    """Match what folds to one character, also as a letter with separate accents."""
    whole = _one_of([character, *_sources().get(character, ())])
    apart = unicodedata.normalize("NFD", character)
    return _either([whole, "".join(map(_part, apart))]) if len(apart) > 1 else whole


@cache
def _sources() -> dict[str, list[str]]:
    """From a folded text to the other characters that fold to it."""
    found = defaultdict(list)
    for character in map(chr, range(_COMMON_CHARACTERS)):
        if (folded := unicodedata.normalize("NFKC", character).casefold()) != character:
            found[folded].append(character)
    return dict(found)


@cache
def _space() -> str:
    return _one_of(filter(str.isspace, map(chr, range(_COMMON_CHARACTERS))))


def _one_of(characters: Iterable[str]) -> str:
    return f"[{_literal(''.join(characters))}]"


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)
