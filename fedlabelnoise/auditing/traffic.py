"""About how many rounds and bytes an audit takes, from its task and its number of rows alone."""

import math

from fedlabelnoise.auditing import forest, metric, ranks
from fedlabelnoise.auditing.kinds.choice import READINGS
from fedlabelnoise.auditing.kinds.scorer import MEND
from fedlabelnoise.auditing.panel import is_narrow_table
from fedlabelnoise.auditing.ridge_judge import MOST_WORDS
from fedlabelnoise.core.samples import Task
from fedlabelnoise.models.panel import BUCKETS, DEEPEST
from fedlabelnoise.models.random_features import WAVES, WIDEST, linear_width

_WIDE = 16
"""The bytes of a masked number whose size is not known beforehand."""


def expected(task: Task, rows: int, is_private: bool) -> tuple[int, float]:
    """Give the rounds, and the bytes of one site's arrays both ways, with its sums masked."""
    linear, columns = linear_width(task.width), ranks.columns_of(task)
    size = 2 * 4 * linear * WAVES + _ridge(linear, _WIDE)  # the first and the last model
    if is_private:
        return 1, size
    of_waves = (_ridge(linear + WAVES, _WIDE) - _WIDE * linear**2 / 2) * (linear < WIDEST)
    if not is_narrow_table(task):
        size += of_waves
    if (reading := READINGS.get(task.target.kind)) and MEND in reading.phases:  # it has a scout
        size += _ridge(linear, _WIDE) + of_waves
    if task.text_model:
        size += 5 * BUCKETS + _ridge(min(MOST_WORDS, rows), 4)
    if not columns:
        return 10, size
    if columns <= metric.MOST_COLUMNS:
        waves = metric.waves_for(rows)
        size += 2 * (_ridge(columns + waves, 4) + _ridge(columns + waves // 2, 4))
        size += 2 * (2.5 * 4 * columns * waves + 2 * _WIDE * columns**2)
    bag = forest.bag_share(rows) * rows
    least = forest.least_rows(rows, forest.LEAST_NODE_IN_A_STUDY)
    nodes, depth = forest.tree_count(rows) * bag / least, min(DEEPEST, math.log2(1 + bag / 4) + 3)
    tallies = forest.COLUMNS * forest.FEWEST_CELLS * task.target.tally_width
    size += nodes * (2 * tallies * math.log2(4 * rows) / 8 + 100 + 7 * depth)
    size += 9 * columns * ranks.EXCHANGES * ranks.cells_for(rows)
    return round(ranks.EXCHANGES + depth + 6), size


def _ridge(width: int, each: int) -> float:
    """Half of a square goes up, and a whole one comes down in single precision."""
    return width**2 * (each / 2 + 4)
