"""`key_fn` and `label_fn` for exploring MiniGrid environments. MiniGrid itself is not imported."""

from functools import cache
from typing import Any

__all__ = ["key", "labels"]


def key(env: Any) -> tuple[Any, ...]:
    """Column, row, direction, what is carried, the mission and the layout; no step counter."""
    base = env.unwrapped
    column, row = base.agent_pos
    layout = "".join(["." if cell is None else _code(cell) for cell in base.grid.grid])
    carried = "" if base.carrying is None else _code(base.carrying)
    return int(column), int(row), int(base.agent_dir), carried, base.mission, base.width, layout


def labels(env: Any) -> set[str]:
    """The type of the cell under the agent, such as `lava` or `goal`; and, with a yellow key in
    hand, `carrying`, `carrying_key` and `carrying_yellow_key`."""
    base = env.unwrapped
    cell, carried = base.grid.get(*base.agent_pos), base.carrying
    found = set() if cell is None else {cell.type}
    if carried is not None:
        found |= {
            "carrying",
            f"carrying_{carried.type}",
            f"carrying_{carried.color}_{carried.type}",
        }
    return found


def _code(cell: Any) -> str:
    code = _spelt(*cell.encode())
    return code if cell.contains is None else f"{code}({_code(cell.contains)})"


@cache
def _spelt(kind: int, colour: int, state: int) -> str:
    is_grey_wall = (kind, colour, state) == (2, 5, 0)
    return "#" if is_grey_wall else f"[{kind},{colour},{state}]"
