"""Tell whether a column holds dates, in whichever spelling."""

import re
from datetime import datetime
from functools import cache
from typing import Any

_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "cs", "tr", "ru")
_TWO_DAYS = datetime(2000, 1, 1), datetime(2004, 3, 2)
_EAST_ASIAN = str.maketrans("年月日년월일", "-- -- ")


def is_date(text: str) -> bool:
    """It must name a month, with a year or else in letters: `10-20` is an age band."""
    from dateutil.parser import parse

    if len(text) > 60 or not re.search(r"\d", text):
        return False
    text = re.sub(r"(?<=[^\W\d])\.|\bde\b", " ", text.translate(_EAST_ASIAN))
    months = _month_names() if (has_word := bool(re.search(r"[^\W\d_]{3}", text))) else None
    try:
        # Where both readings agree, that part comes from the text and not from the default.
        one, other = (parse(text, months, default=day, ignoretz=True) for day in _TWO_DAYS)
    except (ValueError, ArithmeticError):
        return False
    return one.month == other.month and (one.year == other.year or has_word)


@cache
def _month_names() -> Any:
    from babel.dates import get_month_names
    from dateutil.parser import parserinfo

    tables = [
        get_month_names(w, locale=each) for each in _LANGUAGES for w in ("wide", "abbreviated")
    ]

    class Months(parserinfo):  # type: ignore[misc]
        MONTHS = tuple(
            (*english, *(table[month].rstrip(".") for table in tables))
            for month, english in enumerate(parserinfo.MONTHS, start=1)
        )

    return Months()
