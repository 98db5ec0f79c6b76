"""A tile: a small grid of vectors that lives in registers, and loops over it that are unrolled as they compile."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from .span import INDEX, Span, pointer
from .vector import Vector, converted, optional_count, read, shuffle, spread, write


class Tile(types.Type):
    def __init__(self, cell: Vector, rows: int, columns: int) -> None:
        self.cell, self.rows, self.columns = cell, rows, columns
        super().__init__(f"tile_of_{rows}_by_{columns}_{cell}")


tile_type: Any = Tile


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        cell = manager.lookup(tile.cell).get_value_type()
        super().__init__(manager, tile, ir.ArrayType(cell, tile.rows * tile.columns))


def _cell_type(operand: Any) -> Any:
    return operand.cell if isinstance(operand, Tile) else operand.element if isinstance(operand, Span) else operand


def _cells(context: Any, builder: Any, operands: Any, packed: Any) -> Iterator[list[Any]]:
    """Emit the operands of each cell of the first operand, row by row.

    A tile of one row serves every row, a span gives each row one element, and anything else serves every cell.
    """
    given = list(zip(operands, cgutils.unpack_tuple(builder, packed), strict=True))
    for row in range(operands[0].rows):
        # Loading here, not before the first row, keeps the other rows' scalars out of the registers.
        in_row = [
            builder.load(pointer(context, builder, value, INDEX(row), INDEX(1))) if isinstance(kind, Span) else value
            for kind, value in given
        ]
        for column in range(operands[0].columns):
            yield [
                builder.extract_value(value, row % kind.rows * kind.columns + column)
                if isinstance(kind, Tile)
                else value
                for kind, value in zip(operands, in_row, strict=True)
            ]


@intrinsic
def cellwise(typing_context: Any, function: Any, *operands: Any) -> Any:
    """Return the tile of `function(*cells)`."""
    per_cell = function.get_call_type(typing_context, tuple(map(_cell_type, operands)), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        apply = context.get_function(function, per_cell)
        results = [apply(builder, cells) for cells in _cells(context, builder, operands, values[1])]
        context.add_linking_libs(getattr(apply, "libs", ()))
        return cgutils.pack_array(builder, results)

    result = Tile(per_cell.return_type, operands[0].rows, operands[0].columns)
    return result(function, types.StarArgTuple.from_types(operands)), emit


@intrinsic
def fold_cells(typing_context: Any, test: Any, *operands: Any) -> Any:
    """Return an integer with one bit for each cell, set where `test(*cells)` is true."""
    per_cell = test.get_call_type(typing_context, tuple(map(_cell_type, operands)), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        apply = context.get_function(test, per_cell)
        flags = INDEX(0)
        for cell, cells in enumerate(_cells(context, builder, operands, values[1])):
            flags = builder.or_(flags, builder.shl(builder.zext(apply(builder, cells), INDEX), INDEX(cell)))
        context.add_linking_libs(getattr(apply, "libs", ()))
        return flags

    return types.int64(test, types.StarArgTuple.from_types(operands)), emit


@intrinsic
def fill(typing_context: Any, kind: Any, scalar: Any) -> Any:
    """Repeat a scalar in every lane of every cell."""
    tile = kind.instance_type
    return tile(kind, scalar), lambda context, builder, _, values: cgutils.pack_array(
        builder, [spread(context, builder, values[1], scalar, tile.cell)] * (tile.rows * tile.columns)
    )


@intrinsic
def load_row(typing_context: Any, kind: Any, span: Any, at: Any, stride: Any) -> Any:
    """Read a tile of one row, whose cells lie `stride` apart."""
    tile = kind.instance_type

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = (builder.add(values[2], builder.mul(values[3], INDEX(column))) for column in range(tile.columns))
        cells = [read(context, builder, tile.cell, span.element, values[1], place) for place in places]
        return cgutils.pack_array(builder, cells)

    return Tile(tile.cell, 1, tile.columns)(kind, span, types.int64, types.int64), emit


@intrinsic
def load_rows(typing_context: Any, kind: Any, span: Any, starts: Any, at: Any, count: Any = None) -> Any:
    """Read a square: as many vectors as one has lanes, each from `starts[row] + at`, with `count` as in `load`."""
    vector, count = kind.instance_type, optional_count(count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = None if count == types.none else values[4]
        cells = []
        for row in range(vector.lanes):
            start = builder.load(pointer(context, builder, values[2], INDEX(row), INDEX(1)))
            cells.append(read(context, builder, vector, span.element, values[1], builder.add(start, values[3]), limit))
        return cgutils.pack_array(builder, cells)

    return Tile(vector, vector.lanes, 1)(kind, span, starts, types.int64, count), emit


def _exchange(builder: Any, first: Any, second: Any, step: int) -> tuple[Any, Any]:
    """Emit two rows with the bit that tells them apart exchanged for the bit `step` of the lane number."""
    lanes = first.type.count
    upper = [lanes + lane - step if lane & step else lane for lane in range(lanes)]
    return shuffle(builder, first, second, upper), shuffle(builder, first, second, [lane + step for lane in upper])


@intrinsic
def transposed(typing_context: Any, square: Any) -> Any:
    """Exchange the rows and the lanes of a square."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, step = cgutils.unpack_tuple(builder, values[0], square.rows), square.rows
        while step := step // 2:
            for row in (row for row in range(square.rows) if not row & step):
                rows[row], rows[row + step] = _exchange(builder, rows[row], rows[row + step], step)
        return cgutils.pack_array(builder, rows)

    return square(square), emit


@intrinsic
def row_sums(typing_context: Any, square: Any) -> Any:
    """Return the vector of the sums of a square's rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0], square.rows)
        while step := len(rows) // 2:
            rows = [builder.fadd(*_exchange(builder, rows[row], rows[row + step], step)) for row in range(step)]
        return rows[0]

    return square.cell(square), emit


@intrinsic
def store_tile(typing_context: Any, span: Any, at: Any, stride: Any, tile: Any, rows: Any = None) -> Any:
    """Convert and write a tile with its rows `stride` apart; with `rows`, at most that many."""
    rows = optional_count(rows)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = INDEX(tile.rows) if rows == types.none else values[4]
        for row in range(tile.rows):
            start = builder.add(values[1], builder.mul(values[2], INDEX(row)))
            with builder.if_then(builder.icmp_signed("<", INDEX(row), limit)):
                for column in range(tile.columns):
                    cell = builder.extract_value(values[3], row * tile.columns + column)
                    cell = converted(context, builder, cell, tile.cell.element, span.element)
                    write(context, builder, values[0], builder.add(start, INDEX(column * tile.cell.lanes)), cell)
        return context.get_dummy_value()

    return types.none(span, types.int64, types.int64, tile, rows), emit
