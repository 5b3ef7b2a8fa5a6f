"""Recognise code that goes through a collection, and cannot tell in which order.

`min(abs(x - coin) for coin in coins)` cannot, nor `for x, y in coins: grid[x, y] = 1`, nor a
uniform choice from `list(coins)`. Whatever is not spelt out here counts as able to tell.
"""

import ast

from shieldc.tracing.sets.commuting import Rounds
from shieldc.tracing.sets.source import Code, is_whole, loads_of, name_of

Span = tuple[int | None, ...]  # as in `co_positions`

_BLIND_CALLS = frozenset(
    {"all", "any", "choice", "frozenset", "len", "max", "min", "set", "sorted"}
)
_COPIERS = frozenset({"array", "list", "tuple"})
_DRAWS_OF_AN_INDEX = frozenset({"choice", "integers", "randint", "randrange"})
_TAKERS = _BLIND_CALLS | _COPIERS | {"sum"}
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


class Blindness:
    """Judges the places in some code at which a collection is gone through."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._answers: dict[tuple[str, Span, bool], bool] = {}

    def is_blind_at(self, file: str, span: Span, has_floats: bool) -> bool:
        """Tell whether the instruction that spans this text cannot tell the order that it takes."""
        if (key := (file, span, has_floats)) not in self._answers:
            trees = (tree for f, tree in self.code.trees.items() if f.__code__.co_filename == file)
            nodes = (node for tree in trees for node in ast.walk(tree) if _span_of(node) == span)
            sources = [source for node in nodes for source in self._gone_through_by(node)]
            rounds = has_floats and any(
                _adds_up(self.code.function_around(each)) for each in sources
            )
            self._answers[key] = (
                bool(sources) and not rounds and all(map(self.is_blind_to, sources))
            )
        return self._answers[key]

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

    def is_blind_to(self, source: ast.AST) -> bool:
        """Tell whether the order of what an expression gives makes no difference where it is."""
        match parent := self.code.parents[source]:
            case ast.For() if source is parent.iter:
                return Rounds(self.code, parent).commute()
            case ast.comprehension() if source is parent.iter:
                whole = self.code.parents[parent]
                is_set = isinstance(whole, ast.SetComp)
                is_ordered = isinstance(whole, ast.DictComp)
                return (
                    not is_ordered
                    and self.code.is_pure(whole)
                    and (is_set or self.is_blind_to(whole))
                )
            case ast.Call(args=[only]) if source is only:
                return self._is_blind_call(parent, only)
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[only]):
                return source is only
            case ast.If() | ast.While() | ast.UnaryOp(ast.Not()):
                return True
            case ast.IfExp():
                return source is parent.test
            case ast.Subscript(ast.Name(name), index, ast.Load()) if source is parent.value:
                return _is_uniform_index(self._spelt_out(index), name)
            case ast.Assign([ast.Name(name)]):
                uses = ast.walk(self.code.function_around(parent))
                return all(map(self._is_blind_use, loads_of(name, uses)))
        return False

    def _spelt_out(self, value: ast.expr) -> ast.expr:
        """Return what a variable was given, if it is given one value and read once."""
        nodes = list(ast.walk(self.code.function_around(value)))
        uses = [n for n in nodes if isinstance(n, ast.Name) and n.id == getattr(value, "id", None)]
        given = (n.value for n in nodes if isinstance(n, ast.Assign) and n.targets[0] in uses)
        return next(given, value) if len(uses) == 2 else value

    def _is_blind_use(self, name: ast.Name) -> bool:
        return not isinstance(self.code.parents[name], ast.Assign) and self.is_blind_to(name)

    def _is_blind_call(self, call: ast.Call, argument: ast.expr) -> bool:
        name, keywords = name_of(call), {each.arg for each in call.keywords}
        if name in self.code.definitions or keywords - {"default", "dtype", "reverse"}:
            return False
        if name == "sum":  # Floats are rounded on the way.
            return is_whole(getattr(argument, "elt", argument))
        return name in _BLIND_CALLS or (name in _COPIERS and self.is_blind_to(call))


def _is_uniform_index(index: ast.expr, name: str) -> bool:
    match index:
        case ast.Call(ast.Name("int"), [inner], []):
            return _is_uniform_index(inner, name)
        case ast.Call(_, [*low, ast.Call(ast.Name("len"), [ast.Name(measured)])], []):
            is_from_zero = [getattr(each, "value", None) for each in low] in ([], [0])
            return name_of(index) in _DRAWS_OF_AN_INDEX and is_from_zero and measured == name
    return False


def _adds_up(function: ast.AST) -> bool:
    return any(isinstance(n, ast.AugAssign) or name_of(n) == "sum" for n in ast.walk(function))


def _span_of(node: ast.AST) -> Span:
    fields = "lineno", "end_lineno", "col_offset", "end_col_offset"
    return tuple(getattr(node, field, -1) for field in fields)
