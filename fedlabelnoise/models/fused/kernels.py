"""The compiled loops. Numba compiles them for this CPU at the first import, and caches them.

A vector is `LANES` floats, which hold one value for as many samples. No loop checks its bounds.
The vector operations are in this file because Numba's cache notices changes to no other.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from fedlabelnoise.core.arrays import Floats, Ints

_CHOSEN = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""The width of this CPU's registers. Any other would give the same result, more slowly."""
_ROWS, _COLUMNS = 10 if LANES == 16 else 5, 2
"""A product is summed in tiles of so many vectors, which fit into the registers."""
GROUP = 5
"""So many of a window's vectors are summed at a time."""
_TERMS = 64
"""So many vectors of each of a tile's rows fit into the first-level cache."""

Matrix = tuple[Floats, Ints, Ints]
"""Values, rows and columns. Entry (i, j) begins at `values[rows[i] + columns[j]]`.

So the windows of a convolution form a matrix without being copied.
"""
Sparse = tuple[Floats, Ints, Ints]
"""Values, their places, and where in those two each row begins and the last one ends."""
_MATRIX = "Tuple((f4[::1], i8[::1], i8[::1]))"
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(signature: str) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        try:
            return cast(_Function, numba.njit(signature, cache=True, **options)(function))
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return cast(_Function, numba.njit(signature, **options)(function))

    return decorate


# Numba has no vectors, so these few operations are given to it in LLVM's terms.

_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_LANE_NUMBERS = ir.VectorType(ir.IntType(32), LANES)
_VectorType = type("_VectorType", (types.Type,), {"__module__": __name__})
_VECTOR = _VectorType(f"float32x{LANES}")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(build: Any, values: Any, place: Any) -> Any:
    return build.bitcast(build.gep(values, [place]), _FLOATS.as_pointer())


def _call(build: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(build.module, kind, f"llvm.{name}.v{LANES}f32")
    return build.call(function, arguments, fastmath=["reassoc"])


@_operation
def _pointers(typing: Any, arrays: Any) -> Any:
    """Give each array's address. Indexing that spares the test for a negative index."""
    kinds = types.BaseTuple.from_types([types.CPointer(array.dtype) for array in arrays])

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        pairs = zip(arrays, cgutils.unpack_tuple(build, given[0]), strict=True)
        data = [context.make_array(kind)(context, build, array).data for kind, array in pairs]
        return context.make_tuple(build, kinds, data)

    return kinds(arrays), emit


@_operation
def _load(typing: Any, values: Any, place: Any) -> Any:
    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        return build.load(_address(build, *given), align=4)

    return _VECTOR(values, types.intp), emit


@_operation
def _store(typing: Any, values: Any, place: Any, vector: Any) -> Any:
    def emit(context: Any, build: Any, signature: Any, given: Any) -> None:
        build.store(given[2], _address(build, *given[:2]), align=4)

    return types.none(values, types.intp, vector), emit


@_operation
def _all(typing: Any, number: Any) -> Any:
    """Give a vector with that number in every lane."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        first = build.insert_element(_FLOATS(None), given[0], ir.IntType(32)(0))
        return build.shuffle_vector(first, first, _LANE_NUMBERS(None))

    return _VECTOR(types.float32), emit


@_operation
def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        return _call(build, "fmuladd", _FLOATS, *given)

    return _VECTOR(a, b, c), emit


@_operation
def _plus(typing: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), lambda context, build, signature, given: build.fadd(*given)


@_operation
def _if_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose in each lane by whether a > b."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        return build.select(build.fcmp_ordered(">", *given[:2]), *given[2:])

    return _VECTOR(a, b, then, otherwise), emit


@_operation
def _total(typing: Any, vector: Any) -> Any:
    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        return _call(build, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), *given)

    return types.float32(vector), emit


@_operation
def _nonzero(typing: Any, vector: Any) -> Any:
    """Give a number with a bit for each lane that is not zero."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        lanes = build.fcmp_unordered("!=", given[0], _FLOATS(None))
        return build.zext(build.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector), emit


@_operation
def _places(typing: Any) -> Any:
    """Give room for `GROUP` places, which LLVM holds in registers too."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        room = cgutils.alloca_once(build, ir.ArrayType(ir.IntType(64), GROUP))
        return build.bitcast(room, ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(), emit


@_operation
def _flip(typing: Any, square: Any) -> Any:
    """Transpose a tile's first `LANES` vectors, by interleaving them."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> None:
        rows = [build.gep(given[0], [ir.IntType(32)(row)]) for row in range(LANES)]
        half, vectors = LANES // 2, [build.load(row) for row in rows]
        order = [lane + side for lane in range(LANES) for side in (0, LANES)]
        masks = _LANE_NUMBERS(order[:LANES]), _LANE_NUMBERS(order[LANES:])
        for _ in range(int(math.log2(LANES))):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [build.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for vector, row in zip(vectors, rows, strict=True):
            build.store(vector, row)

    return types.none(square), emit


@_operation
def _tile(typing: Any) -> Any:
    """Give a tile's sums, at zero. LLVM holds them in registers."""

    def emit(context: Any, build: Any, signature: Any, given: Any) -> Any:
        sums = cgutils.alloca_once(build, ir.ArrayType(_FLOATS, _ROWS * _COLUMNS), zfill=True)
        return build.bitcast(sums, _FLOATS.as_pointer())

    return types.CPointer(_VECTOR)(), emit


@_compiled(f"void({_MATRIX}, {_MATRIX}, {_MATRIX}, boolean)")
def product(left: Matrix, right: Matrix, result: Matrix, add: bool) -> None:
    """Set `result` to left @ right, or `add` that to it. `left` has numbers, the others vectors.

    A tile that overhangs the result repeats the last row or column, and does not store those.
    """
    a, a_rows, a_terms = _pointers(left)
    b, b_terms, b_columns = _pointers(right)
    c, c_rows, c_columns = _pointers(result)
    rows, terms, columns = len(result[1]), len(right[1]), len(result[2])
    for side in range(0, columns, _COLUMNS):
        for top in range(0, rows, _ROWS):
            sums = _tile()
            for k in range(terms):
                if b_terms[k] < 0:  # never, but an unrolled loop would run out of registers
                    break
                for i in range(_ROWS):
                    factor = _all(a[a_rows[min(top + i, rows - 1)] + a_terms[k]])
                    for j in range(_COLUMNS):
                        vector = _load(b, b_terms[k] + b_columns[min(side + j, columns - 1)])
                        cell = i * _COLUMNS + j
                        sums[cell] = _multiply_add(factor, vector, sums[cell])
            for i in range(_ROWS):
                for j in range(_COLUMNS):
                    if top + i < rows and side + j < columns:
                        place, total = c_rows[top + i] + c_columns[side + j], sums[i * _COLUMNS + j]
                        _store(c, place, _plus(_load(c, place), total) if add else total)


@_compiled(f"void({_MATRIX}, {_MATRIX}, {_MATRIX})")
def add_product_over_lanes(left: Matrix, right: Matrix, result: Matrix) -> None:
    """Add left @ right, summed over the lanes. `result` has numbers, the others vectors."""
    a, a_rows, a_terms = _pointers(left)
    b, b_terms, b_columns = _pointers(right)
    c, c_rows, c_columns = _pointers(result)
    rows, terms, columns = len(result[1]), len(right[1]), len(result[2])
    for first in range(0, terms, _TERMS):
        for top in range(0, rows, _ROWS):
            for side in range(0, columns, _COLUMNS):
                sums = _tile()
                for k in range(first, min(first + _TERMS, terms)):
                    if b_terms[k] < 0:  # as in `product`
                        break
                    for i in range(_ROWS):
                        factor = _load(a, a_rows[min(top + i, rows - 1)] + a_terms[k])
                        for j in range(_COLUMNS):
                            vector = _load(b, b_terms[k] + b_columns[min(side + j, columns - 1)])
                            cell = i * _COLUMNS + j
                            sums[cell] = _multiply_add(factor, vector, sums[cell])
                for i in range(_ROWS):
                    for j in range(_COLUMNS):
                        if top + i < rows and side + j < columns:
                            place = c_rows[top + i] + c_columns[side + j]
                            c[place] += _total(sums[i * _COLUMNS + j])


@_compiled("void(f4[:, ::1], f4[::1], i8[::1], boolean)")
def transpose(table: Floats, blocks: Floats, order: Ints, to_blocks: bool) -> None:
    """Copy between (blocks, cells, LANES) and the first columns of a table with a row a sample.

    `order` says where in a block each column's vector begins.
    """
    rows, lanes, places = _pointers((table, blocks, order))
    (samples, width), cells = table.shape, len(order)
    for first in range(0, samples, LANES):
        in_squares = cells // LANES * LANES if first + LANES <= samples else 0
        for cell in range(0, in_squares, LANES):
            square, here, block = _tile(), first * width + cell, first * cells
            if to_blocks:
                for i in range(LANES):
                    square[i] = _load(rows, here + i * width)
                _flip(square)
                for i in range(LANES):
                    _store(lanes, block + places[cell + i], square[i])
            else:
                for i in range(LANES):
                    square[i] = _load(lanes, block + places[cell + i])
                _flip(square)
                for i in range(LANES):
                    _store(rows, here + i * width, square[i])
        for cell in range(in_squares, cells):
            if to_blocks:  # for the lanes that have no sample
                _store(lanes, first * cells + places[cell], _all(0))
            for lane in range(min(LANES, samples - first)):
                here, there = (first + lane) * width + cell, first * cells + places[cell] + lane
                if to_blocks:
                    lanes[there] = rows[here]
                else:
                    rows[here] = lanes[there]


@_compiled(f"void({_MATRIX}, f4[::1], f4[::1])")
def pool(windows: Matrix, largest: Floats, winners: Floats) -> None:
    """Take the largest entry of each row, and note the first column that has it."""
    x, rows, columns = _pointers(windows)
    y, chosen = _pointers((largest, winners))
    for i in range(len(windows[1])):
        best, winner = _load(x, rows[i] + columns[0]), _all(0)
        for j in range(1, len(windows[2])):
            value = _load(x, rows[i] + columns[j])
            winner = _if_above(value, best, _all(j), winner)
            best = _if_above(value, best, value, best)
        _store(y, i * LANES, best)
        _store(chosen, i * LANES, winner)


@_compiled(f"void({_MATRIX}, f4[::1], f4[::1], boolean)")
def unpool(windows: Matrix, slopes: Floats, winners: Floats, add: bool) -> None:
    """Give each row's slope to its winner, and zero to the other entries; or `add` these."""
    x, rows, columns = _pointers(windows)
    y, chosen = _pointers((slopes, winners))
    for i in range(len(windows[1])):
        slope, winner = _load(y, i * LANES), _load(chosen, i * LANES)
        for j in range(len(windows[2])):
            share = _if_above(winner, _all(j), _all(0), _if_above(_all(j), winner, _all(0), slope))
            place = rows[i] + columns[j]
            _store(x, place, _plus(_load(x, place), share) if add else share)


@_compiled(f"void({_MATRIX}, f4[::1], f4[::1], i8, {_MATRIX})")
def list_slopes(
    windows: Matrix, slopes: Floats, winners: Floats, apart: int, found: Sparse
) -> None:
    """List those of a pool's slopes that are not zero, in a row for each block and channel.

    Each gets its winner's place in a block of a table, whose rows lie `apart`. `windows` are the
    pool's, in the first of those rows.
    """
    _, corners, offsets = _pointers(windows)
    y, chosen = _pointers((slopes, winners))
    values, places, ends = _pointers(found)
    cells, count = len(windows[1]), 0
    for row in range(len(found[2]) - 1):
        for cell in range(cells):
            at, corner = (row * cells + cell) * LANES, corners[cell]
            is_listed = _nonzero(_load(y, at))
            for lane in range(LANES):  # a branch would be mispredicted half of the time
                values[count] = y[at + lane]
                places[count] = lane * apart + corner + offsets[int(chosen[at + lane])]
                count += is_listed >> lane & 1
        ends[row + 1] = count


@_compiled(f"void({_MATRIX}, {_MATRIX}, {_MATRIX}, i8)")
def add_windows(slopes: Sparse, windows: Matrix, result: Matrix, bias: int) -> None:
    """Add to each row of `result` its slopes times their windows, and at `bias` their sum."""
    values, places, ends = _pointers(slopes)
    x, starts, offsets = _pointers(windows)
    c, c_rows, c_columns = _pointers(result)
    vectors = len(windows[2])
    for row in range(len(slopes[2]) - 1):
        for first in range(0, vectors, GROUP):
            sums, total = _tile(), numba.float32(0)
            for k in range(ends[row], ends[row + 1]):
                total += values[k]
                for i in range(GROUP):
                    vector = _load(
                        x, starts[row] + places[k] + offsets[min(first + i, vectors - 1)]
                    )
                    sums[i] = _multiply_add(_all(values[k]), vector, sums[i])
            for i in range(GROUP):
                if first + i < vectors:
                    place = c_rows[row] + c_columns[first + i]
                    _store(c, place, _plus(_load(c, place), sums[i]))
            if first == 0:
                c[c_rows[row] + bias] += total


@_compiled(f"void({_MATRIX}, {_MATRIX}, {_MATRIX})")
def add_to_windows(slopes: Sparse, weights: Matrix, windows: Matrix) -> None:
    """Add to each slope's window that slope times its row of `weights`."""
    values, places, ends = _pointers(slopes)
    w, w_rows, w_columns = _pointers(weights)
    x, starts, offsets = _pointers(windows)
    vectors = len(windows[2])
    for row in range(len(slopes[2]) - 1):
        for first in range(0, vectors, GROUP):
            factors, within = _tile(), _places()
            for i in range(GROUP):
                within[i] = starts[row] + offsets[min(first + i, vectors - 1)]
                if first + i < vectors:
                    factors[i] = _load(w, w_rows[row] + w_columns[first + i])
            for k in range(ends[row], ends[row + 1]):
                slope, corner = _all(values[k]), places[k]
                for i in range(GROUP):
                    place = corner + within[i]
                    _store(x, place, _multiply_add(slope, factors[i], _load(x, place)))


@_compiled("void(f4[::1], f4[::1])")
def gate(values: Floats, by: Floats) -> None:
    """Set `values` to zero where `by` is not positive."""
    x, y = _pointers((values, by))
    for place in range(0, len(values), LANES):
        _store(x, place, _if_above(_load(y, place), _all(0), _load(x, place), _all(0)))


@_compiled("void(f4[::1], f4[::1])")
def scale(values: Floats, factors: Floats) -> None:
    """Cut `values` into as many runs as there are vectors in `factors`, and multiply."""
    x, y = _pointers((values, factors))
    run = len(values) // len(factors)
    for first in range(0, len(factors), LANES):
        for place in range(first * run, (first + LANES) * run, LANES):
            _store(x, place, _multiply_add(_load(x, place), _load(y, first), _all(0)))


@_compiled("void(f4[::1], f4[::1], f4, f4, f4)")
def descend(weights: Floats, velocity: Floats, lr: float, momentum: float, decay: float) -> None:
    """Finish a step of SGD, whose gradient has been added to `velocity`, and begin the next."""
    w, v = _pointers((weights, velocity))
    for place in range(0, len(weights), LANES):
        step = _multiply_add(_all(decay), _load(w, place), _load(v, place))
        _store(w, place, _multiply_add(_all(-lr), step, _load(w, place)))
        _store(v, place, _multiply_add(_all(momentum), step, _all(0)))


@_compiled("f8(f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def two_terms(logits: Floats, targets: Floats, slopes: Floats) -> float:
    """Give the mean of sum_c f_c * -log p_c + r_c * (1 - p_c), and write its gradient.

    `targets` holds f and then r. The slope of logit c is p_c * (sum f + r . p - r_c) - f_c.
    """
    samples, classes = logits.shape
    loss = 0.0
    for i in range(samples):
        largest, total, pull = logits[i, 0], 0.0, 0.0
        for c in range(classes):
            largest = max(largest, logits[i, c])
        for c in range(classes):
            slopes[i, c] = math.exp(logits[i, c] - largest)
            total += slopes[i, c]
        log_total = largest + math.log(total)
        for c in range(classes):
            p, f, r = slopes[i, c] / total, targets[i, c], targets[i, classes + c]
            loss += f * (log_total - logits[i, c]) + r * (1 - p)
            pull += f + r * p
        for c in range(classes):
            p, f, r = slopes[i, c] / total, targets[i, c], targets[i, classes + c]
            slopes[i, c] = (p * (pull - r) - f) / samples
    return float(loss / samples)
