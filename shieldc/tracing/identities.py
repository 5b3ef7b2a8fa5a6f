"""Find code that could tell a traced number, or a table, from the real one without asking it.

No object is asked whether it `is` another, or whether it fits a pattern of `match`. Such a test
would come out one way for all states, with no branch.
"""

import builtins
import dis
from collections import defaultdict
from enum import Enum, EnumType
from functools import cached_property
from itertools import pairwise
from types import FunctionType

from shieldc.tracing.heap.constants import is_plain_data
from shieldc.tracing.nested_code import codes_in
from shieldc.tracing.paths.stops import is_users
from shieldc.tracing.survey import Survey
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.values import fields_of

_OF_IDENTITY = frozenset({"id", "is_", "is_not"})


class Identities:
    """Reads the instructions of all that a step, or a reset too, can run."""

    def __init__(self, survey: Survey, reach: Reach) -> None:
        self._survey, self._reach = survey, reach

    def objection(self) -> str:
        """Say why the state cannot be traced numbers, if it cannot."""
        survey = self._survey
        for value in self._reach.seen.values():
            if hasattr(type(value), "cache_info"):
                return f"`{value.__name__}` is cached"  # type: ignore[attr-defined]
        if any(isinstance(each, defaultdict) for each in survey.surroundings.objects.values()):
            return "it has a global `defaultdict`, which would keep traced keys"
        for function, instructions in self._listings:
            for first, second in pairwise(instructions):
                is_named = first.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
                is_function = is_named and first.argval in _OF_IDENTITY - self._attributes.keys()
                if is_function or (
                    second.opname == "IS_OP" and not self._is_no_data(first, function)
                ):
                    return f"`{function.__name__}` may ask whether one number `is` another"
        return ""

    def matches_collections(self) -> bool:
        """Tell whether a `match` has a pattern for a sequence or a mapping."""
        names = (each.opname for _, instructions in self._listings for each in instructions)
        return not {"MATCH_MAPPING", "MATCH_SEQUENCE"}.isdisjoint(names)

    @cached_property
    def _listings(self) -> list[tuple[FunctionType, list[dis.Instruction]]]:
        functions = (f for f in self._reach.uses if is_users(f.__code__.co_filename))
        return [
            (f, [*dis.get_instructions(code)]) for f in functions for code in codes_in(f.__code__)
        ]

    @cached_property
    def _attributes(self) -> dict[str, list[object]]:
        """All that the simulator's objects and enumerations have under each name."""
        found = defaultdict[str, list[object]](list)
        for holder in self._reach.seen.values():
            own = fields_of(holder) if own_bases(type(holder)) else {}
            for name, value in (
                holder.__members__ if isinstance(holder, EnumType) else own
            ).items():
                found[name].append(value)
        return dict(found)

    def _is_no_data(self, load: dis.Instruction, function: FunctionType) -> bool:
        """Tell whether an instruction surely loads something that nothing stands in for."""
        name = load.argval
        if load.opname == "LOAD_CONST":
            values = [name]
        elif load.opname == "LOAD_GLOBAL":
            values = [(vars(builtins) | function.__globals__).get(name, 0)]
        elif load.opname == "LOAD_ATTR" and name not in self._survey.edited:
            values = [0 if each is None else each for each in self._attributes.get(name, [0])]
        else:
            # Python 3.14 itself asks whether `any`, `all` and `tuple` are its own.
            return name == "self" or load.opname == "LOAD_COMMON_CONSTANT"
        # The tracer keeps truths plain wherever code asks `is True`.
        is_literal = load.opname == "LOAD_CONST" and type(name) is bool
        return is_literal or all(
            each is None or isinstance(each, Enum) or not is_plain_data(each) for each in values
        )
