"""Find every way in which the simulator can stand around the grid's variables, and its branches.

Those that share their finite variables all count for each cell, so hidden state can only make
the model wider, never wrong.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from shieldc import limits
from shieldc.sources.explore.hidden import differences
from shieldc.sources.grid.branches import Branch, GridTracer, Key
from shieldc.text import listed
from shieldc.tracing.hiding import Retry
from shieldc.tracing.snapshots import Snapshot
from shieldc.tracing.tracer import Method
from shieldc_runtime import ModelError

Call = Callable[[Any], tuple[bool, float]]

_FEW_VARIANTS, _MAX_VARIANTS = 6, 200  # of one key


class VariantSearch:
    """Collects, for each key and action, the branches of all its variants."""

    def __init__(
        self, tracer: GridTracer, step: Callable[..., tuple[bool, float]], n_actions: int
    ) -> None:
        self._tracer, self._steps = tracer, [partial(step, action) for action in range(n_actions)]
        self._variants: dict[Key, dict[Snapshot, None]] = defaultdict(dict)
        self._pending: list[tuple[Key, Snapshot]] = []
        self.branches: dict[Key, list[dict[Branch, None]]] = {}
        self.starts: dict[Branch, None] = {}
        self.left_behind: dict[Snapshot, None] = {}  # all that a step has given, endings too

    def start(self, snapshot: Snapshot, call: Call) -> None:
        """Add the starts that `call(env)` gives."""
        self.starts |= self._follow(snapshot, "reset", call)

    def run(self) -> None:
        """Trace each action from all that is queued, and all that it leads to."""
        while self._pending:
            key, snapshot = self._pending.pop()
            found = self.branches.setdefault(key, [{} for _ in self._steps])
            for known, step in zip(found, self._steps, strict=True):
                known |= self._follow(snapshot, "step", step)

    def variants(self) -> list[Snapshot]:
        """List every snapshot from which the steps have been traced."""
        return [snapshot for found in self._variants.values() for snapshot in found]

    def _follow(self, snapshot: Snapshot, method: Method, call: Call) -> dict[Branch, None]:
        found = self._tracer.branches(snapshot, method, call)
        for branch, after in found:
            self.left_behind[after] = None
            if not branch.terminated and after not in self._variants[branch.key]:
                self._add(branch.key, after)
        return dict.fromkeys(branch for branch, _ in found)

    def _add(self, key: Key, snapshot: Snapshot) -> None:
        variants, settings = self._variants[key], self._tracer.settings
        variants[snapshot] = None
        self._pending.append((key, snapshot))
        if len(self._variants) > limits.GRID_KEYS:
            raise ModelError(
                f"the variables without `cells` take more than {limits.GRID_KEYS:,} values "
                f"together, such as {key}. Give those that are continuous a `range` and `cells`."
            )
        if len(variants) > _FEW_VARIANTS:
            attributes = [variant.attributes() for variant in variants]
            names = frozenset[str]().union(*(differences(snapshot, v) for v in variants))
            counts = {name: len({repr(each.get(name)) for each in attributes}) for name in names}
            many = frozenset(name for name in names if counts[name] > _FEW_VARIANTS // 2)
            if many - settings.exact - settings.unknown.keys():
                raise Retry(settings.hiding(many, self._tracer.read))
            if len(variants) > _MAX_VARIANTS:
                raise ModelError(
                    f"{listed(sorted(many or names))} can change in too many ways. Name what "
                    "matters of it under `state`, or give a `step` function."
                )
