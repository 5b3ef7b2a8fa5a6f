"""Tell whether the rounds of a `for` loop commute, so that their order makes no difference.

They do if none reads what another writes, and all that write to one place do so alike.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator

from shieldc.tracing.sets.source import Code, is_named, is_whole, loads_of, name_of

_MAPPINGS = frozenset({"Counter", "OrderedDict", "defaultdict", "dict"})
_VIEWS = frozenset({"asarray", "ravel", "reshape", "squeeze", "transpose", "view"})


class Rounds:
    """What the rounds of one loop read and write."""

    def __init__(self, code: Code, loop: ast.For) -> None:
        self._code, self._loop = code, loop
        self._own = _stored_in(loop.target)  # the variables that each round has for itself
        self._read: set[str] = set()
        self._writes: dict[str, set[str]] = defaultdict(set)  # how each name is written to
        self._n_exits = 0

    def commute(self) -> bool:
        """Tell whether any order of the rounds comes to the same."""
        loop = self._loop
        outside = set(ast.walk(self._code.function_around(loop))) - set(ast.walk(loop))
        kept = {node.id for node in outside if isinstance(node, ast.Name) and self._reads(node)}
        updated = {name_of(n.target) for n in ast.walk(loop) if isinstance(n, ast.AugAssign)}
        self._own |= _stored_in(loop) - kept - updated
        if self._own & kept or not self._block(loop.body, _stored_in(loop.target)):
            return False
        if self._n_exits > 1 or any(len(ways) > 1 for ways in self._writes.values()):
            return False
        if self._n_exits and any(ways != {"on exit"} for ways in self._writes.values()):
            return False
        written = [self._aliases({name}) for name in self._writes]
        names = [name for aliases in written for name in aliases]
        return len(set(names)) == len(names) and self._aliases(self._read).isdisjoint(names)

    def _reads(self, name: ast.Name) -> bool:
        """Tell whether a variable outside the loop may see what the loop has left in it."""
        node: ast.AST = name
        while node in self._code.parents:
            node = self._code.parents[node]
            binders = getattr(node, "generators", [node] if isinstance(node, ast.For) else [])
            is_around = self._loop in ast.walk(node) if binders else False
            if not is_around and any(name.id in _stored_in(each.target) for each in binders):
                return False
        is_updated = isinstance(self._code.parents[name], ast.AugAssign)
        return is_updated or isinstance(name.ctx, ast.Load)

    def _aliases(self, names: set[str]) -> set[str]:
        found = list(names)
        for name in found:
            for value in self._code.values_of(name):
                found += {name_of(each) for each in _viewed_by(value)}.difference(found, [""])
        return set(found)

    def _block(self, statements: list[ast.stmt], defined: set[str]) -> bool:
        """`defined` are the round's own variables that have been set by now."""
        defined, exits = set(defined), isinstance(statements[-1], ast.Break | ast.Return)
        return all(self._statement(each, defined, exits) for each in statements)

    def _statement(self, statement: ast.stmt, defined: set[str], exits: bool) -> bool:
        match statement:
            case ast.Pass() | ast.Continue():
                return True
            case ast.Break() | ast.Return():
                self._n_exits += 1
                return self._is_steady(getattr(statement, "value", None) or ast.Constant(None))
            case ast.If(test, body, others):
                blocks = (self._block(block, defined) for block in (body, others) if block)
                return self._takes(test, defined) and all(blocks)
            case ast.Assign([target], value) if _stored_in(target) & self._own:
                is_known = self._takes(value, defined) and _stored_in(target) <= self._own
                defined |= _stored_in(target)
                return is_known and all(map(_is_variable, ast.walk(target)))
            case ast.Assign([ast.Name(name) as target], ast.Call(ast.Name("min" | "max"), [a, b])):
                is_update = name_of(a) == name and isinstance(a, ast.Name)
                way = name_of(statement.value)
                return is_update and self._takes(b, defined) and self._write(target, way, defined)
            case ast.Assign([target], value) if self._is_steady(value):
                is_whole_place = not self._own & self._code.names_read(target)
                way = "on exit" if exits and is_whole_place else ast.dump(value)
                return self._write(target, way, defined)
            case ast.AugAssign(target, ast.Add() | ast.Sub() as sign, value):
                is_count = is_whole(value)
                way = "counted" if is_count else ast.dump(sign) + ast.dump(value)
                is_alike = self._takes(value, defined) if is_count else self._is_steady(value)
                return is_alike and self._write(target, way, defined)
            case ast.Expr(ast.Call(ast.Attribute(target, "add" | "discard" as way), [value], [])):
                is_a_sets = way not in self._code.definitions
                return (
                    is_a_sets and self._takes(value, defined) and self._write(target, way, defined)
                )
        return False

    def _takes(self, value: ast.expr, defined: set[str]) -> bool:
        """Note what an expression reads. Tell whether it is pure, and sees no earlier round."""
        variables = {each.id for each in loads_of(None, ast.walk(value))} - _stored_in(value)
        self._read |= self._code.names_read(value)
        return self._code.is_pure(value) and variables & self._own <= defined

    def _is_steady(self, value: ast.expr) -> bool:
        return self._takes(value, set())

    def _write(self, target: ast.expr, way: str, defined: set[str]) -> bool:
        name = name_of(target)
        self._writes[name].add(way)
        while isinstance(target, ast.Subscript):
            if not self._takes(target.slice, defined) or any(map(_is_mapping, self._made(name))):
                return False
            target = target.value
        return is_named(target) and name not in self._own and name not in self._code.definitions

    def _made(self, name: str) -> Iterator[ast.expr]:
        return (value for each in self._aliases({name}) for value in self._code.values_of(each))


def _viewed_by(value: ast.expr) -> list[ast.expr]:
    """List what an expression may give a view of."""
    if not isinstance(value, ast.Call):
        return [value]
    owner = getattr(value.func, "value", None) if name_of(value) in _VIEWS else None
    return [owner, *value.args[:1]] if owner else []


def _is_mapping(value: ast.expr) -> bool:
    """Tell whether a value is a new dictionary, which keeps the order in which it is filled."""
    return isinstance(value, ast.Dict | ast.DictComp) or name_of(value) in _MAPPINGS


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Tuple | ast.List | ast.Store)


def _stored_in(node: ast.AST) -> set[str]:
    variables = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in variables if isinstance(each.ctx, ast.Store)}
