"""Give a `key_fn` and a `label_fn` for exploring MiniGrid, without importing MiniGrid."""

from functools import cache
from typing import Any

__all__ = ["key", "labels"]


def key(env: Any) -> tuple[int | str, ...]:
    """Return the column, row, direction, what is carried, mission and layout, but no step count."""
    base = env.unwrapped
    column, row = base.agent_pos
    layout = "".join(["." if cell is None else _code(cell) for cell in base.grid.grid])
    carried = "" if base.carrying is None else _code(base.carrying)
    return int(column), int(row), int(base.agent_dir), carried, base.mission, base.width, layout


def labels(env: Any) -> set[str]:
    """Return the type of the cell under the agent, such as `lava`, and what the agent carries.

    A yellow key in hand gives `carrying`, `carrying_key` and `carrying_yellow_key`.
    """
    base = env.unwrapped
    cell, carried = base.grid.get(*base.agent_pos), base.carrying
    found = set() if cell is None else {cell.type}
    if carried is not None:
        kind = carried.type
        found |= {"carrying", f"carrying_{kind}", f"carrying_{carried.color}_{kind}"}
    return found


def _code(cell: Any) -> str:
    code = _spelt(*cell.encode())
    return code if cell.contains is None else f"{code}({_code(cell.contains)})"


@cache
def _spelt(kind: int, colour: int, state: int) -> str:
    is_grey_wall = (kind, colour, state) == (2, 5, 0)
    return "#" if is_grey_wall else f"[{kind},{colour},{state}]"
