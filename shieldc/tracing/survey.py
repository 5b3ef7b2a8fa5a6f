"""What a simulator's code shows before it is traced, which all attempts to trace it share."""

import dis
from collections.abc import Collection
from functools import cache, cached_property
from itertools import pairwise
from operator import methodcaller
from types import CodeType

from shieldc.tracing.heap.root import Function, Root
from shieldc.tracing.heap.surroundings import Surroundings, outside
from shieldc.tracing.nested_code import codes_in
from shieldc.tracing.patches import other_threads
from shieldc.tracing.patches.stray_draws import GeneratorWatch
from shieldc.tracing.paths.handlers import has_handlers
from shieldc.tracing.paths.run import Rules
from shieldc.tracing.paths.stops import is_users
from shieldc.tracing.reaching import reach_of, wrappers_of
from shieldc.tracing.sets.blindness import Blindness
from shieldc.tracing.sets.plain import PlainSets
from shieldc.tracing.source import Code
from shieldc_runtime.ties.libraries import own_bases

# These write to a list or an array that is read-only.
_UNGUARDED = frozenset({"at", "heapify", "heappop", "heappush", "heappushpop", "heapreplace"})


class Survey:
    """The code that `step` and `reset` can reach, the names that it uses, and what it shares."""

    def __init__(
        self,
        root: Root,
        tables: Collection[str] = (),
        ignored: frozenset[str] = frozenset(),
        skipped: Collection[int] = (),
    ) -> None:
        """No code is looked for in `tables`. The wrappers whose ids are `skipped` are left out."""
        env, functions, self.ignored, self.skipped = root.env, root.functions, ignored, skipped
        other_threads.check_has_no_thread(env.unwrapped)
        wrappers = [wrapper for wrapper in wrappers_of(env) if id(wrapper) not in skipped]
        self.layers = [env.unwrapped, *wrappers]
        self.step = reach_of(env, wrappers, ["step", *_called_by(functions)], functions, tables)
        self.both = reach_of(env, wrappers, {"reset", *self.step.scope.names}, functions, tables)
        for name in sorted(self.both.union("stored_globals") - ignored):
            raise outside(name)
        self.stored_by_reset = reach_of(env, wrappers, ["reset"], (), tables).union("stored")
        self.functions, self.code = list(self.both.uses), Code(self.step.uses)
        kinds = (*self.both.classes, *map(type, self.layers))
        self.classes = {base for kind in kinds for base in own_bases(kind)}
        self.surroundings = Surroundings(self.layers, self.both, ignored)
        opens_info = any(uses.opens_info for uses in self.step.uses.values())
        blindness = Blindness(self.code, opens_info=opens_info)
        self.plain_sets = PlainSets(blindness, self.step, self.layers)
        codes = [function.__code__ for function in self.functions]
        self.rules = Rules(
            tests_identity=any(map(_tests_identity, codes)),
            has_handlers=any(map(has_handlers, codes)),
            is_blind_in=blindness.is_blind_in,
        )

    @cached_property
    def edited(self) -> frozenset[str]:
        """The attributes that a step visibly assigns or edits."""
        passed = (pair for uses in self.both.uses.values() for pair in uses.passed)
        return self.step.union("stored") | {name for callee, name in passed if callee in _UNGUARDED}

    @cached_property
    def may_edit_shared(self) -> bool:
        """Whether the code has a way to write to a value that is read-only."""
        return not _UNGUARDED.isdisjoint(self.both.union("called_on_held"))

    @cached_property
    def generators(self) -> GeneratorWatch:
        """The watch on all real generators."""
        return GeneratorWatch()


def _called_by(functions: list[Function]) -> list[str]:
    """Name the simulator's methods that stand for some of a spec's functions."""
    return [str(f.__reduce__()[1][0]) for f in functions if isinstance(f, methodcaller)]


@cache
def _tests_identity(code: CodeType) -> bool:
    """Tell whether code could tell a traced truth from a real one, as by `is True`."""
    if not is_users(code.co_filename):
        return False
    return any(
        type(first.argval) is bool and second.opname == "IS_OP"
        for each in codes_in(code)
        for first, second in pairwise(dis.get_instructions(each))
    )
