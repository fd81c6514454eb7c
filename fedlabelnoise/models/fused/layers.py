"""The layers of a chain. Each lists the calls of kernels that a batch of a given size takes.

A batch is cut into blocks of `LANES` samples, and an activation of shape (C, H, W) is held as
(blocks, C, H, W, LANES). A slope is the derivative of the loss by an activation.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fedlabelnoise.core.arrays import Floats, Ints
from fedlabelnoise.models.architectures import Shape
from fedlabelnoise.models.fused import kernels
from fedlabelnoise.models.fused.kernels import LANES, Matrix
from fedlabelnoise.models.fused.tracing import Link

Calls = Iterator[Callable[[], None]]
_CACHE_LINE = 16


def zeros(size: int) -> Floats:
    """Begin at a cache line, so that no vector lies across two."""
    room = np.zeros(size + _CACHE_LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[start : start + size]


def blocks_of(samples: int) -> int:
    return math.ceil(samples / LANES)


class Activation:
    """Room for the values between two layers, and for their slopes."""

    def __init__(self, shape: Shape, capacity: int) -> None:
        self.capacity, self.cells = capacity, math.prod(shape)
        self.size = blocks_of(capacity) * self.cells * LANES
        self.values, self.slopes = zeros(2 * self.size), zeros(self.size)
        self.values[self.size :] = 1  # a bias is then a weight whose input lies `size` further on
        self.order = self.places((-1,))[0]

    def places(self, shape: Shape) -> Ints:
        """Give (blocks, *shape): where each vector begins."""
        return np.arange(0, self.size, LANES).reshape(blocks_of(self.capacity), *shape)

    def used(self, array: Floats, samples: int) -> Floats:
        """Give the part of the values or slopes that so many samples fill."""
        return array[: blocks_of(samples) * self.cells * LANES]

    def put(self, table: Floats, array: Floats) -> None:
        """Write (N, ...) into the values or slopes."""
        if len(table) > self.capacity or table.size != len(table) * self.cells:
            raise ValueError(f"an array of shape {table.shape} does not fit this chain")
        rows = np.ascontiguousarray(table, np.float32).reshape(-1, self.cells)
        kernels.transpose(rows, array, self.order, True)

    def table(self, samples: int) -> Floats:
        """Copy the values out, as (N, cells)."""
        rows = np.empty((samples, self.cells), np.float32)
        kernels.transpose(rows, self.values, self.order, False)
        return rows


class Layer:
    """Reads `x` and writes `y`."""

    in_place = False

    def __init__(self, link: Link, x: Activation) -> None:
        self.link, self.x = link, x
        self.y = x if self.in_place else Activation(link.after, x.capacity)

    def forward(self, samples: int) -> Calls:
        raise NotImplementedError

    def backward(self, samples: int) -> Calls:
        """Find the slopes of `x` from those of `y`."""
        raise NotImplementedError


class Relu(Layer):
    in_place = True

    def forward(self, samples: int) -> Calls:
        yield partial(kernels.gate, self.x.used(self.x.values, samples), self.x.values)

    def backward(self, samples: int) -> Calls:
        yield partial(kernels.gate, self.x.used(self.x.slopes, samples), self.x.values)


class Dropout(Layer):
    in_place = True

    def __init__(self, link: Link, x: Activation, draw: Callable[[int, Link], Floats]) -> None:
        """`draw` gives the (N, draws) factors."""
        super().__init__(link, x)
        self._draw, self._factors = draw, Activation((link.draws,), x.capacity)

    def forward(self, samples: int) -> Calls:
        yield lambda: self._factors.put(self._draw(samples, self.link), self._factors.values)
        yield self._scaling(self.x.values, samples)

    def backward(self, samples: int) -> Calls:
        yield self._scaling(self.x.slopes, samples)

    def _scaling(self, array: Floats, samples: int) -> Callable[[], None]:
        factors = self._factors.used(self._factors.values, samples)
        return partial(kernels.scale, self.x.used(array, samples), factors)


class Padding(Layer):
    """Puts a border around the input of a layer with windows, so that all of them lie inside."""

    def __init__(self, link: Link, x: Activation) -> None:
        super().__init__(link, x)
        self.y.values[: self.y.size] = -np.inf if link.kind == "max-pool" else 0

    def forward(self, samples: int) -> Calls:
        plain, inside = self._views(self.x.values, self.y.values, samples)
        yield partial(np.copyto, inside, plain)

    def backward(self, samples: int) -> Calls:
        plain, inside = self._views(self.x.slopes, self.y.slopes, samples)
        yield partial(np.copyto, plain, inside)

    def _views(self, plain: Floats, padded: Floats, samples: int) -> tuple[Floats, Floats]:
        (_, height, width), (top, left) = self.link.before, self.link.padding
        plain = self.x.used(plain, samples).reshape(-1, *self.link.before, LANES)
        padded = self.y.used(padded, samples).reshape(-1, *self.link.after, LANES)
        return plain, padded[:, :, top : top + height, left : left + width]


class MaxPool(Layer):
    def __init__(self, link: Link, x: Activation) -> None:
        super().__init__(link, x)
        self._corners, offsets = _windows(link, x)
        self._offsets, self.winners = offsets[0].flatten(), zeros(self.y.size)

    def forward(self, samples: int) -> Calls:
        windows = self.x.values, _first(self._corners, samples), self._offsets
        yield partial(kernels.pool, windows, self.y.values, self.winners)

    def backward(self, samples: int) -> Calls:
        covered = np.sort(np.add.outer(self._corners[0], self._offsets), axis=None)
        add = not np.array_equal(covered, self.x.order)  # they overlap, or leave gaps
        if add:
            yield partial(self.x.used(self.x.slopes, samples).fill, 0)
        windows = self.x.slopes, _first(self._corners, samples), self._offsets
        yield partial(kernels.unpool, windows, self.y.slopes, self.winners, add)


class Product(Layer):
    """y = weights @ x's windows, with a row for each channel and a column for each window."""

    weights: Matrix
    _terms: Ints
    """Where a window's inputs lie, from its corner on."""
    _corners: Ints
    """(blocks, ...)"""
    _results: Ints
    """(blocks, channels, windows)"""

    def forward(self, samples: int) -> Calls:
        windows = self.x.values, self._terms, _first(self._corners, samples)
        yield partial(
            kernels.product, self.weights, windows, self._of_y(self.y.values, samples), False
        )

    def backward(self, samples: int) -> Calls:
        (weights, rows, columns), add = self.weights, self.link.kind != "linear"
        if add:
            yield partial(self.x.used(self.x.slopes, samples).fill, 0)
        inputs = self._terms[self._terms < self.x.size]  # not the bias
        windows = self.x.slopes, inputs, _first(self._corners, samples)
        slopes = self._of_y(self.y.slopes, samples)
        yield partial(kernels.product, (weights, columns, rows), slopes, windows, add)

    def _of_y(self, array: Floats, samples: int) -> Matrix:
        return array, self._results[0, :, 0].copy(), _first(self._results[:, 0], samples)


class MeanPool(Product):
    """One row of equal weights, which takes each channel's windows in turn."""

    def __init__(self, link: Link, x: Activation) -> None:
        super().__init__(link, x)
        self._corners, offsets = _windows(link, x)
        self._terms, self._results = offsets[0].flatten(), self.y.places((1, -1))
        equal = np.array([1 / len(self._terms)], np.float32)
        self.weights = equal, np.zeros(1, np.int64), np.zeros_like(self._terms)


class Convolution(Product):
    def __init__(self, link: Link, x: Activation) -> None:
        super().__init__(link, x)
        corners, offsets = _windows(link, x)
        self._terms = np.append(offsets, x.size) if link.parameters[1:] else offsets.flatten()
        self._corners, self._results = corners[:, 0], self.y.places((link.after[0], -1))
        self._width = blocks_of(len(self._terms)) * LANES
        layout = np.arange(link.after[0]) * self._width, np.arange(len(self._terms))
        self.weights = zeros(link.after[0] * self._width), *layout
        self.velocity = zeros(link.after[0] * self._width), *layout

    def named(self, matrix: Matrix) -> dict[str, Floats]:
        """View `weights` or `velocity` by torch's names, and in its shapes."""
        link, table = self.link, matrix[0].reshape(-1, self._width)
        shape = (link.before[0], *link.window)[: len(link.before)]
        (weight, *bias), inputs = link.parameters, math.prod(shape)
        views = {weight: table[:, :inputs].reshape((-1, *shape), copy=False)}
        return views | {bias[0]: table[:, inputs]} if bias else views

    def gradient(self, samples: int) -> Calls:
        """Add the gradient of the weights to `velocity`. Transposed, it fills more tiles."""
        slopes, channels, results = self._of_y(self.y.slopes, samples)
        velocity, rows, columns = self.velocity
        windows = self.x.values, self._terms, _first(self._corners, samples)
        transposed = (slopes, results, channels), (velocity, columns, rows)
        yield partial(kernels.add_product_over_lanes, windows, *transposed)


class Linear(Convolution):
    """A convolution with one window. For its gradient, the lanes hold inputs and not samples."""

    def __init__(self, link: Link, x: Activation) -> None:
        super().__init__(link, x)
        self._table = zeros(x.capacity * self._width).reshape(x.capacity, -1)
        self._table[:, x.cells : len(self._terms)] = 1

    def gradient(self, samples: int) -> Calls:
        yield partial(kernels.transpose, self._table[:samples], self.x.values, self.x.order, False)
        array, channels, blocks = self._of_y(self.y.slopes, samples)
        slopes = array, channels, np.add.outer(blocks, np.arange(LANES)).ravel()
        vectors = np.arange(0, self._width, LANES)
        inputs = self._table.ravel(), np.arange(samples) * self._width, vectors
        yield partial(kernels.product, slopes, inputs, (*self.velocity[:2], vectors), True)


def _first(places: Ints, samples: int) -> Ints:
    """List the places in the blocks that so many samples fill."""
    return places[: blocks_of(samples)].flatten()


def _windows(link: Link, x: Activation) -> tuple[Ints, Ints]:
    """Give the places of all corners, (blocks, C, H, W), and of the first window, (C, h, w)."""
    places, counts = x.places((*link.before, 1, 1)[:3]), (*link.after, 1, 1)[1:3]
    down, across = (slice(0, n * step, step) for n, step in zip(counts, link.stride, strict=True))
    high, wide = (slice(0, n * gap, gap) for n, gap in zip(link.window, link.dilation, strict=True))
    return places[:, :, down, across], places[0, :, high, wide]
