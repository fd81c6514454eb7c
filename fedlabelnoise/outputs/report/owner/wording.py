"""Numbers and lists, as a sentence has them."""

from collections.abc import Sequence

from fedlabelnoise.evaluation.intervals import wilson
from fedlabelnoise.outputs.report.owner.blocks import Bar


def counted(count: int, one: str, many: str = "") -> str:
    """
    >>> counted(1, "label"), counted(1200, "label"), counted(2, "row is", "rows are")
    ('1 label', '1,200 labels', '2 rows are')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"]), listed(["a", "b", "c", "d"], most=2)
    ('a', 'a, b and c', 'a, b and 2 more')
    """
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def share_with_interval(count: int, total: int) -> str:
    low, high = wilson(count, total)
    return f"{count / total:.1%} (95% interval: {low:.1%} to {high:.1%})"


def share_bar(count: int, total: int) -> Bar:
    return Bar(count / total, f"{count / total:.1%}", wilson(count, total))
