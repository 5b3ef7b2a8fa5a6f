"""Find every way in which the simulator can stand around the variables, and trace each to branches.

Two such **variants** of one key differ in what no variable names. All of them count for each state
with that key, so hidden state can only make the model wider, never wrong.
"""

from collections import defaultdict
from collections.abc import Sequence

from shieldc import limits
from shieldc.program import Branch, Key, Program
from shieldc.program.branches import Variant
from shieldc.text import listed
from shieldc.tracing.heap.settings import Retry
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.symbolic import Call, SymbolicTracer
from shieldc_runtime import ModelError

_FEW_VARIANTS, _MAX_VARIANTS = 6, 200  # of one key


class VariantSearch:
    """Collects, for each key and action, the branches of all its variants."""

    def __init__(self, tracer: SymbolicTracer, steps: Sequence[Call]) -> None:
        """`steps` has one for each action."""
        self.tracer, self._steps = tracer, steps
        self._variants: dict[Key, dict[Snapshot, Variant]] = defaultdict(dict)
        self._pending: list[tuple[Key, Snapshot]] = []
        self._starts: dict[Branch, None] = {}
        self.left_behind: dict[Snapshot, None] = {}  # all that a run has given, endings too

    def start(self, snapshot: Snapshot, reset: Call) -> None:
        """Add the starts that a reset gives."""
        branches = self._follow(snapshot, None, reset)
        self._starts |= dict.fromkeys(branch for branch in branches if not branch.error)

    def run(self) -> None:
        """Trace each action from all that is queued, and all that it leads to."""
        while self._pending:
            key, snapshot = self._pending.pop()
            self._variants[key][snapshot] += [self._follow(snapshot, key, s) for s in self._steps]

    def variants(self) -> list[Snapshot]:
        """List every snapshot from which the steps have been traced."""
        return [snapshot for found in self._variants.values() for snapshot in found]

    def program(self, *, starts_are_sampled: bool) -> Program:
        """Return all that has been traced."""
        return Program(
            tuple(each.variable.name for each in self.tracer.quantities),
            tuple(variable.name for variable in self.tracer.finite),
            list(self._starts),
            {key: list(found.values()) for key, found in self._variants.items() if found},
            self.tracer.names or {},
            starts_are_sampled,
        )

    def _follow(self, snapshot: Snapshot, key: Key | None, call: Call) -> list[Branch]:
        found = self.tracer.branches(snapshot, key, call)
        for branch, after in found:
            if after is not None:
                self.left_behind[after] = None
                if not branch.terminated and after not in self._variants[branch.key]:
                    self._add(branch.key, after)
        return [branch for branch, _ in found]

    def _add(self, key: Key, snapshot: Snapshot) -> None:
        variants, settings = self._variants[key], self.tracer.settings
        variants[snapshot] = []
        self._pending.append((key, snapshot))
        if len(self._variants) > limits.GRID_KEYS:
            raise ModelError(
                f"the variables without `cells` take more than {limits.GRID_KEYS:,} values "
                f"together, such as {key}. Give those that are continuous a `range` and `cells`."
            )
        if len(variants) > _FEW_VARIANTS:
            attributes = [variant.attributes() for variant in variants]
            names = frozenset[str]().union(*map(snapshot.differences, variants))
            counts = {name: len({repr(each.get(name)) for each in attributes}) for name in names}
            many = frozenset(name for name in names if counts[name] > _FEW_VARIANTS // 2)
            if many - settings.exact - settings.unknown.keys():
                raise Retry(settings.hiding(many, self.tracer.read))
            if len(variants) > _MAX_VARIANTS:
                raise ModelError(
                    f"{listed(sorted(many or names))} can change in too many ways. Name what "
                    "matters of it under `state`, or give a `step` function."
                )
