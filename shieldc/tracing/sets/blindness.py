"""Recognise code that goes through a collection, and cannot tell in which order.

`min(abs(x - coin) for coin in coins)` cannot, nor `for x, y in coins: grid[x, y] = 1`, nor a
uniform choice from `list(coins)`. Whatever is not spelt out here counts as able to tell.
"""

import ast
from collections.abc import Iterable
from itertools import islice
from types import FrameType

from shieldc.tracing.sets.commuting import Rounds, is_whole
from shieldc.tracing.sets.premises import Premises, chain_of
from shieldc.tracing.source import Code, loads_of, name_of

Span = tuple[int | None, ...]  # as in `co_positions`

_BLIND_CALLS = frozenset({"all", "any", "frozenset", "len", "set"})
_SORTERS = frozenset({"max", "min", "sorted"})
_COPIERS = frozenset({"array", "list", "tuple"})
_DRAWS_OF_ITEMS = frozenset({"choice", "permutation", "sample"})
_DRAWS_OF_AN_INDEX = frozenset({"choice", "integers", "randint", "randrange"})
_TAKERS = _BLIND_CALLS | _SORTERS | _COPIERS | {"sum"}
_HARMLESS_KEYWORDS = frozenset({"default", "dtype", "k", "replace", "reverse", "size"})
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


class Blindness:
    """Judges the places in some code at which a collection is gone through."""

    def __init__(self, code: Code, *, opens_info: bool) -> None:
        """Unless the code `opens_info`, only the truth of an entry of `info` can count."""
        self.code, self._opens_info = code, opens_info
        self._answers: dict[tuple[object, int], Premises | None] = {}
        self._premises = Premises()

    def is_blind_in(self, frame: FrameType, members: Iterable[object]) -> bool:
        """Tell whether what a frame is about to do with some members cannot tell their order."""
        code, place = frame.f_code, (frame.f_code, frame.f_lasti)
        if place not in self._answers:
            span = next(islice(code.co_positions(), frame.f_lasti // 2, None))
            trees = self.code.trees.items()
            own = (tree for f, tree in trees if f.__code__.co_filename == code.co_filename)
            nodes = (node for tree in own for node in ast.walk(tree) if _span_of(node) == span)
            sources = [source for node in nodes for source in self._gone_through_by(node)]
            self._answers[place] = self.premises_of(sources) if sources else None
        premises = self._answers[place]
        return premises is not None and premises.hold(frame, members)

    def premises_of(self, sources: Iterable[ast.AST]) -> Premises | None:
        """Return what must hold for no order of these to show, or None if nothing would do."""
        self._premises = Premises()
        return self._premises if all(map(self._is_blind_to, sources)) else None

    def _gone_through_by(self, node: ast.AST) -> list[ast.expr]:
        """List what an instruction may be going through. Pythons place it differently."""
        parent = self.code.parents.get(node)
        if isinstance(node, ast.For):
            return [node.iter]
        if isinstance(node, _COMPREHENSIONS):
            return [each.iter for each in node.generators]
        given = node.args if isinstance(node, ast.Call) and name_of(node) in _TAKERS else []
        if isinstance(parent, ast.For | ast.comprehension) and parent.iter is node:
            return [parent.iter, *given]
        return given

    def _is_blind_to(self, source: ast.AST) -> bool:
        match parent := self.code.parents[source]:
            case ast.For() if source is parent.iter:
                return Rounds(self.code, parent, self._premises).commute()
            case ast.comprehension() if source is parent.iter:
                whole = self.code.parents[parent]
                if isinstance(whole, ast.DictComp) or not self.code.is_pure(whole):
                    return False
                return isinstance(whole, ast.SetComp) or self._is_blind_to(whole)
            case ast.Call(args=[first, *_]) if source is first:
                return self._is_blind_call(parent, first)
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[only]):
                return source is only
            case ast.If() | ast.While() | ast.UnaryOp(ast.Not()):
                return True
            case ast.IfExp():
                return source is parent.test
            case ast.Subscript(ast.Name(name), index, ast.Load()) if source is parent.value:
                return self._is_uniform_index(self._spelt_out(index), name)
            case ast.Subscript(ctx=ast.Store()) if source is parent.slice:
                return isinstance(getattr(self.code.parents[parent], "value", None), ast.Constant)
            case ast.Dict():
                return not self._opens_info and self._is_info(parent)
            case ast.Assign([ast.Name(name)]):
                uses = loads_of(name, ast.walk(self.code.function_around(parent)))
                is_passed_on = any(isinstance(self.code.parents[use], ast.Assign) for use in uses)
                return not is_passed_on and all(map(self._is_blind_to, uses))
        return False

    def _is_blind_call(self, call: ast.Call, argument: ast.expr) -> bool:
        name = name_of(call)
        keywords = (each for each in call.keywords if not self._is_key_without_ties(each))
        if name in self.code.definitions or {k.arg for k in keywords} - _HARMLESS_KEYWORDS:
            return False
        if name in _DRAWS_OF_ITEMS:
            return len(call.args) < 3 and self._is_draw(call)
        if len(call.args) > 1:
            return False
        if name == "sum":
            return is_whole(getattr(argument, "elt", argument), argument, self._premises)
        self._premises.sorts |= name in _SORTERS and not isinstance(argument, _COMPREHENSIONS)
        return name in _BLIND_CALLS | _SORTERS or (name in _COPIERS and self._is_blind_to(call))

    def _is_key_without_ties(self, keyword: ast.keyword) -> bool:
        match keyword:
            case ast.keyword("key", ast.Lambda(ast.arguments(args=[given]), ast.Tuple(parts))):
                has_the_item = given.arg in (getattr(part, "id", None) for part in parts)
                return has_the_item and self.code.is_pure(keyword.value)
        return False

    def _is_draw(self, call: ast.Call) -> bool:
        self._premises.generators.add(chain_of(getattr(call.func, "value", call)))
        return True

    def _is_uniform_index(self, index: ast.expr, name: str) -> bool:
        match index:
            case ast.Call(ast.Name("int"), [inner], []):
                return self._is_uniform_index(inner, name)
            case ast.Call(_, [*low, ast.Call(ast.Name("len"), [ast.Name(measured)])], []):
                is_from_zero = [getattr(each, "value", None) for each in low] in ([], [0])
                is_over_all = is_from_zero and measured == name
                return is_over_all and name_of(index) in _DRAWS_OF_AN_INDEX and self._is_draw(index)
        return False

    def _spelt_out(self, value: ast.expr) -> ast.expr:
        """Return what a variable was given, if it is given one value and read once."""
        nodes = list(ast.walk(self.code.function_around(value)))
        uses = [n for n in nodes if isinstance(n, ast.Name) and n.id == getattr(value, "id", None)]
        given = (n.value for n in nodes if isinstance(n, ast.Assign) and n.targets[0] in uses)
        return next(given, value) if len(uses) == 2 else value

    def _is_info(self, display: ast.Dict) -> bool:
        match self.code.parents[display]:
            case ast.Assign([ast.Name("info")]):
                return True
            case ast.Tuple([_, _, _, _, last]) as returned:
                return last is display and isinstance(self.code.parents[returned], ast.Return)
            case ast.Return():
                return "info" in getattr(self.code.function_around(display), "name", "").split("_")
        return False


def _span_of(node: ast.AST) -> Span:
    fields = "lineno", "end_lineno", "col_offset", "end_col_offset"
    return tuple(getattr(node, field, -1) for field in fields)
