"""A convolution with the max-pool after it, whose backward pass skips the slopes that are zero.

Of a 2x2 window only the winner has a slope, and ReLU and dropout remove half of those each. They
differ from sample to sample, so here the lanes hold a window's inputs, and not samples. For that
the input is copied into a table of shape (samples, H, W, C), where a window's row is one run.
"""

import math
from functools import partial

import numpy as np

from fedlabelnoise.core.arrays import Array, Floats, Ints
from fedlabelnoise.models.fused import kernels
from fedlabelnoise.models.fused.kernels import GROUP, LANES, Matrix, Sparse
from fedlabelnoise.models.fused.layers import (
    Activation,
    Calls,
    Convolution,
    MaxPool,
    blocks_of,
    zeros,
)
from fedlabelnoise.models.fused.tracing import Link

_LISTING = 4
"""Listing a slope costs about as much as so many multiply-adds of vectors. Those that are zero
save about what the others lose by lying across cache lines."""


def pays(link: Link, pooling: Link) -> bool:
    """Whether this way is open to a convolution and its pool, and takes less work."""
    vectors = GROUP * math.ceil(link.window[0] * _run(link) / LANES / GROUP)
    work = math.prod(pooling.after) * (vectors + _LISTING)
    return link.dilation[1] == 1 and work < link.products / LANES


def _run(link: Link) -> int:
    """Give the length of a window's row, filled up to whole vectors."""
    return blocks_of(link.window[1] * link.before[0]) * LANES


class PooledConvolution(Convolution):
    """A channel's weights are (h, w, C) too, with each run filled up by zeros. Its bias is last."""

    def __init__(self, link: Link, x: Activation, pooling: Link) -> None:
        super().__init__(link, x)
        self.pool = MaxPool(pooling, self.y)
        (channels, _, width), (high, _), run = link.before, link.window, _run(link)
        self._bias, self._width = high * run, high * run + LANES
        rows, size = np.arange(link.after[0]) * self._width, link.after[0] * self._width
        places = self._named(np.arange(self._width))
        columns = np.concatenate([own.ravel() for own in places.values()])
        self.weights, self.velocity = (zeros(size), rows, columns), (zeros(size), rows, columns)
        self._is_weight = zeros(size)
        self._is_weight[np.add.outer(rows, columns)] = 1

        self._order = x.places((channels, -1))[0].T.flatten()
        self._apart = (blocks_of(x.cells) + 1) * LANES  # a run's filling may overhang
        self._table = zeros(blocks_of(x.capacity) * LANES * self._apart)
        line = width * channels
        self._offsets = _grid(high, link.dilation[0] * line, run // LANES, LANES)
        down, across = link.stride[0] * line, link.stride[1] * channels
        (tall, wide), stride, gap = pooling.after[1:], pooling.stride, pooling.dilation
        self._pooling = (
            self._table,
            _grid(tall, stride[0] * down, wide, stride[1] * across),
            _grid(pooling.window[0], gap[0] * down, pooling.window[1], gap[1] * across),
        )
        room = self.pool.y.size + 1
        self._listed = zeros(room), np.zeros(room, np.int64)
        self._ends = np.zeros(blocks_of(x.capacity) * link.after[0] + 1, np.int64)

    def named(self, matrix: Matrix) -> dict[str, Floats]:
        return self._named(matrix[0])

    def forward(self, samples: int) -> Calls:
        yield from super().forward(samples)
        yield from self.pool.forward(samples)

    def gradient(self, samples: int) -> Calls:
        slopes, pool = self._slopes(samples), self.pool
        yield partial(kernels.transpose, self._rows(samples), self.x.values, self._order, False)
        yield partial(
            kernels.list_slopes, self._pooling, pool.y.slopes, pool.winners, self._apart, slopes
        )
        velocity = self._by_row(self.velocity, samples)
        yield partial(kernels.add_windows, slopes, self._windows(samples), velocity, self._bias)
        yield partial(kernels.gate, self.velocity[0], self._is_weight)

    def backward(self, samples: int) -> Calls:
        """It follows `gradient`, whose list it uses."""
        yield partial(self._rows(samples).fill, 0)
        weights = self._by_row(self.weights, samples)
        yield partial(
            kernels.add_to_windows, self._slopes(samples), weights, self._windows(samples)
        )
        yield partial(kernels.transpose, self._rows(samples), self.x.slopes, self._order, True)

    def _named(self, values: Array) -> dict[str, Array]:
        link, table = self.link, values.reshape(-1, self._width)
        (weight, *bias), channels, (high, wide) = link.parameters, link.before[0], link.window
        runs = table[:, : self._bias].reshape((len(table), high, -1), copy=False)
        windows = runs[..., : wide * channels].reshape((-1, high, wide, channels), copy=False)
        views = {weight: windows.transpose(0, 3, 1, 2)}
        return views | {bias[0]: table[:, self._bias]} if bias else views

    def _rows(self, samples: int) -> Floats:
        return self._table.reshape(-1, self._apart)[:samples]

    def _slopes(self, samples: int) -> Sparse:
        return *self._listed, self._ends[: blocks_of(samples) * self.link.after[0] + 1]

    def _windows(self, samples: int) -> Matrix:
        """For each row of the slopes, give where its block begins; and a window's vectors."""
        starts = _grid(blocks_of(samples), LANES * self._apart, self.link.after[0], 0)
        return self._table, starts, self._offsets

    def _by_row(self, matrix: Matrix, samples: int) -> Matrix:
        """For each row of the slopes, give its channel's vectors."""
        return matrix[0], np.tile(matrix[1], blocks_of(samples)), np.arange(0, self._bias, LANES)


def _grid(rows: int, down: int, columns: int, across: int) -> Ints:
    """List the places of a grid, row by row."""
    return np.add.outer(np.arange(rows) * down, np.arange(columns) * across).ravel()
