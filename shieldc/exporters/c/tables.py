"""Write arrays and text as C, and long arrays as the runs of equal values in them."""

from collections.abc import Iterable
from decimal import Decimal
from textwrap import fill

import numpy as np

from shieldc_runtime.core.records import Array, Ints

_ALWAYS_PLAIN = 2048  # bytes
_BLOCK_BITS = 16

_PLAIN = """{values}
static int32_t {name}(int32_t at) {{ return (int32_t){name}_values[at]; }}
"""
_RUNS = """{values}{starts}{blocks}
static int32_t {name}(int32_t at) {{
    int32_t low = (int32_t){name}_blocks[at >> 16];
    int32_t count = (int32_t){name}_blocks[(at >> 16) + 1] - low;
    for (; count > 1; count -= count / 2)
        low += {name}_starts[low + count / 2] <= (at & 0xffff) ? count / 2 : 0;
    return (int32_t){name}_values[low];
}}
"""


def literal(text: str) -> str:
    """Return a string literal that means exactly this text, in UTF-8, even inside a comment."""
    plain = (
        chr(byte) if (chr(byte).isalnum() and byte < 128) or chr(byte) in " _" else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(plain)}"'


def number(value: float) -> str:
    """Return a literal for exactly this double."""
    if value == np.inf:
        return "HUGE_VAL"
    # An x87 compiler reads a decimal as a long double, unless it is exact.
    is_exact = Decimal(repr(float(value))) == Decimal(float(value))
    return repr(float(value)) if is_exact else float(value).hex()


def array(name: str, values: Array | Iterable[float]) -> str:
    """Define a constant array, of doubles or of the narrowest integers that hold the values."""
    flat = np.ravel(np.asarray(values))
    flat = flat if flat.size else np.zeros(1, flat.dtype)  # C has no empty arrays.
    if flat.dtype.kind == "f":
        kind, items = "double", map(number, flat.tolist())
    else:
        narrowest = np.min_scalar_type(int(flat.max())) if flat.min() >= 0 else np.dtype(np.int32)
        kind, items = f"{narrowest.name}_t", map(str, flat.astype(np.int64).tolist())
    body = fill(
        ", ".join(items),
        100,
        initial_indent="    ",
        subsequent_indent="    ",
        break_on_hyphens=False,
    )
    return f"static const {kind} {name}[] = {{\n{body}\n}};\n"


def lookup(name: str, values: Ints) -> str:
    """Define a function from a position to a value, through runs if those are much smaller."""
    values = np.ravel(values)
    is_start = np.append(True, values[1:] != values[:-1])
    is_start[:: 1 << _BLOCK_BITS] = True
    starts = np.flatnonzero(is_start)
    if len(values) <= _ALWAYS_PLAIN or 8 * len(starts) > len(values):
        return _PLAIN.format(name=name, values=array(f"{name}_values", values))
    blocks = np.searchsorted(starts >> _BLOCK_BITS, np.arange((starts[-1] >> _BLOCK_BITS) + 2))
    parts = {"values": values[starts], "starts": starts % (1 << _BLOCK_BITS), "blocks": blocks}
    return _RUNS.format(
        name=name, **{key: array(f"{name}_{key}", part) for key, part in parts.items()}
    )


def distinct_rows(table: Array) -> tuple[Array, Ints]:
    """Return the different rows of a table, and which of them each row is."""
    table = np.ascontiguousarray(table)
    packed = np.packbits(table, axis=1) if table.dtype == bool else table
    keys = packed.ravel() if packed.shape[1] == 1 else packed.view(f"V{packed[0].nbytes}").ravel()
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return table[firsts], numbers
