"""The two C functions that nutpie calls, the same for every model.

`logp` maps standardised coordinates z to x as a Geometry does, calls the model's kernel, and maps
the gradient back. Its settings are ten words: the addresses of the kernel, the data, the centre,
the frame, the leaders and the followers; then the number of copies, the size of one, the side of
one square of the frame, and the number of leaders.
"""

from collections.abc import Iterator

from bayes_est.compiler.assembly import Value, Writer
from bayes_est.compiler.vectors import lanes_of

_NOT_FINITE = 4  # tells nutpie that the step diverged
_LANES = 8


def driver_assembly() -> str:
    w = Writer()
    with w.each("%size") as i:
        w.store(w.at("%out", i), w.load(w.at("%z", i)))
    parameters = "i64 %size, i64 %same, ptr %z, ptr %out, ptr %settings"
    return "\n".join([_logp(), w.definition("expand", parameters, w.operand(0, "i64"))])


def _logp() -> str:
    w = Writer(fused=True)
    wide, total = Writer(_LANES, fused=True, body=w), Value(w, "%total", "i64")
    w.lines += [
        f"%sums = alloca {wide.type_of()}",
        "%sum = alloca double",
        "%check = alloca double",
    ]
    words = [w.load(w.at("%settings", i), "i64") for i in range(10)]
    kernel, data, centre, frame, leaders, followers = (
        word.to("ptr", "inttoptr").name for word in words[:6]
    )
    copies, size, side, led = words[6:]
    squares, zero = w.emit(f"udiv {total}, {side.name}", "i64"), w.operand(0)
    w.declarations.add("declare ptr @malloc(i64)")
    x = w.emit(f"call ptr @malloc({8 * (total + total + copies)})").name
    out = w.at(x, total)

    def add_product(target: str, first: str, second: str, count: Value) -> None:
        w.store("%sum", zero)
        wide.store("%sums", wide.operand(0))
        for each, j in _along(w, wide, count):
            term = each.load(w.at(first, j)) * each.load(w.at(second, j))
            each.add_to("%sums" if each is wide else "%sum", term)
        with w.each((count >= _LANES).to("i64", "zext")):
            w.add_to("%sum", sum(lanes_of(wide.load("%sums")), zero))
        w.add_to(target, w.load("%sum"))

    with w.each(squares) as square, w.each(side) as row:
        corner = square * side
        i, z = corner + row, w.at("%z", corner)
        entries = w.at(frame, i * side)
        w.store(w.at(x, i), w.load(w.at(centre, i)))
        add_product(w.at(x, i), entries, z, side)
        # Not 0, because nutpie gives up on a start at which any slope is exactly that.
        w.store(w.at("%gradient", i), w.operand(1e-100))
    with w.each(led) as row:
        move = w.load(w.at("%z", w.load(w.at(leaders, row), "i64")))
        for each, j in _along(w, wide, total):
            factor = wide.spread(move) if each is wide else move
            each.add_to(w.at(x, j), each.load(w.at(followers, row * total + j)) * factor)

    w.lines.append(f"call void {kernel}({copies}, {copies}, ptr {x}, ptr {data}, ptr {out})")

    # Each copy's row of `out` starts with its log density. Its slopes move to where x was.
    w.store("%logp", zero)
    w.store("%check", zero)
    with w.each(copies) as copy:
        found = w.at(out, copy * (size + 1))
        w.add_to("%logp", w.load(found))
        with w.each(size) as j:
            w.store(w.at(x, copy * size + j), slope := w.load(w.at(found, j + 1)))
            w.add_to("%check", slope)
    with w.each(squares) as square, w.each(side) as row:
        corner = square * side
        slope, entries = w.load(w.at(x, corner + row)), w.at(frame, (corner + row) * side)
        for each, j in _along(w, wide, side):
            factor = wide.spread(slope) if each is wide else slope
            each.add_to(w.at("%gradient", corner + j), each.load(w.at(entries, j)) * factor)
    with w.each(led) as row:
        target = w.at("%gradient", w.load(w.at(leaders, row), "i64"))
        add_product(target, w.at(followers, row * total), x, total)
    w.run("free", f"ptr {x}")
    everything = w.load("%check") + w.load("%logp")
    status = (everything - everything).differs(0).to("i64", "zext") * _NOT_FINITE
    return w.definition(
        "logp", "i64 %total, ptr %z, ptr %gradient, ptr %logp, ptr %settings", status
    )


def _along(w: Writer, wide: Writer, count: Value) -> Iterator[tuple[Writer, Value]]:
    """Two loops over so many positions: by vectors as far as those go, and then singly."""
    vectors = w.emit(f"udiv {count}, {_LANES}", "i64")
    with w.each(vectors) as j:
        yield wide, j * _LANES
    with w.each(count - vectors * _LANES) as j:
        yield w, vectors * _LANES + j
