"""Tell whether the rounds of a `for` loop commute, so that their order makes no difference.

They do if none reads what another writes, and all that write to one place do so alike.
"""

import ast
from collections import defaultdict

from shieldc.tracing.sets.premises import Premises, chain_of
from shieldc.tracing.source import Code, is_named, loads_of, name_of, stored_in

_OF_WHOLE_NUMBERS = frozenset({"abs", "max", "min", "range"})
_KEEP_WHOLE = ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.LShift, ast.BitAnd, ast.BitOr


def is_whole(node: ast.AST, around: ast.AST, premises: Premises) -> bool:
    """Tell whether an expression in a loop gives whole numbers, which add up in any order."""
    match node:
        case ast.Constant(value):
            return isinstance(value, int)
        case ast.Call(ast.Name("bool" | "int" | "len")) | ast.Compare():
            return True
        case ast.BinOp(left, sign, right) if isinstance(sign, _KEEP_WHOLE):
            parts = [left, right]
        case ast.IfExp(_, left, right):
            parts = [left, right]
        case ast.Call(ast.Name(name), parts, []) if name in _OF_WHOLE_NUMBERS:
            pass
        case _ if (chain := chain_of(node))[0] in stored_in(around):
            parts = [value for value in _values_given(chain[0], around) if len(chain) == 1]
            if not parts or any(loads_of(chain[0], ast.walk(value)) for value in parts):
                return False
        case _:
            premises.whole.add(chain_of(node))
            return True
    return all(is_whole(part, around, premises) for part in parts)


def _values_given(name: str, around: ast.AST) -> list[ast.expr]:
    """List what a variable takes its values from."""
    return [
        node.value if isinstance(node, ast.Assign) else node.iter
        for node in ast.walk(around)
        if isinstance(node, ast.Assign | ast.For | ast.comprehension)
        and name in stored_in(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    ]


class Rounds:
    """What the rounds of one loop read and write."""

    def __init__(self, code: Code, loop: ast.For, premises: Premises) -> None:
        self._code, self._loop, self._premises = code, loop, premises
        self._own = stored_in(loop.target)  # the variables that each round has for itself
        self._read: set[str] = set()
        self._writes: dict[str, set[str]] = defaultdict(set)  # how each name is written to
        self._n_exits = 0

    def commute(self) -> bool:
        """Tell whether any order of the rounds comes to the same, and add to the premises."""
        loop = self._loop
        outside = set(ast.walk(self._code.function_around(loop))) - set(ast.walk(loop))
        kept = {node.id for node in outside if isinstance(node, ast.Name) and self._reads(node)}
        updated = {name_of(n.target) for n in ast.walk(loop) if isinstance(n, ast.AugAssign)}
        self._own |= stored_in(loop) - kept - updated
        if self._own & kept or not self._block(loop.body, stored_in(loop.target)):
            return False
        if self._n_exits > 1 or any(len(ways) > 1 for ways in self._writes.values()):
            return False
        if self._n_exits and any(ways != {"on exit"} for ways in self._writes.values()):
            return False
        return self._read.isdisjoint(self._writes)

    def _reads(self, name: ast.Name) -> bool:
        """Tell whether a variable outside the loop may see what the loop has left in it."""
        node: ast.AST = name
        while node in self._code.parents:
            node = self._code.parents[node]
            binders = getattr(node, "generators", [node] if isinstance(node, ast.For) else [])
            is_around = self._loop in ast.walk(node) if binders else False
            if not is_around and any(name.id in stored_in(each.target) for each in binders):
                return False
        is_updated = isinstance(self._code.parents[name], ast.AugAssign)
        return is_updated or isinstance(name.ctx, ast.Load)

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
            case ast.For(target, items, body, []) if stored_in(target) <= self._own:
                return self._takes(items, defined) and self._block(
                    body, defined | stored_in(target)
                )
            case ast.Assign([target], value) if stored_in(target) & self._own:
                is_known = self._takes(value, defined) and stored_in(target) <= self._own
                defined |= stored_in(target)
                return is_known and all(map(_is_variable, ast.walk(target)))
            case ast.Assign([ast.Name(name) as target], ast.Call(ast.Name("min" | "max"), [a, b])):
                is_update = name_of(a) == name and isinstance(a, ast.Name)
                way = name_of(statement.value)
                return is_update and self._takes(b, defined) and self._write(target, way, defined)
            case ast.Assign([target], value) if self._is_steady(value):
                is_one_place = not self._own & self._code.names_read(target)
                way = "on exit" if exits and is_one_place else ast.dump(value)
                return self._write(target, way, defined)
            case ast.AugAssign(target, sign, value) if self._is_steady(value):
                return self._write(target, ast.dump(sign) + ast.dump(value), defined)
            case ast.AugAssign(target, ast.Add() | ast.Sub() | ast.BitOr() as sign, value):
                self._premises.counters.add(chain_of(target))
                is_count = self._takes(value, defined) and is_whole(
                    value, self._loop, self._premises
                )
                way = "joined" if isinstance(sign, ast.BitOr) else "counted"
                return is_count and self._write(target, way, defined)
            case ast.Expr(
                ast.Call(ast.Attribute(target, "add" | "discard" | "remove" as way), [v])
            ):
                is_a_sets = way not in self._code.definitions
                return is_a_sets and self._takes(v, defined) and self._write(target, way, defined)
        return False

    def _takes(self, value: ast.expr, defined: set[str]) -> bool:
        """Note what an expression reads. Tell whether it is pure, and sees no earlier round."""
        variables = {each.id for each in loads_of(None, ast.walk(value))} - stored_in(value)
        self._read |= self._code.names_read(value)
        for node in filter(is_named, ast.walk(value)):
            parent = self._code.parents.get(node)
            is_owner = isinstance(parent, ast.Attribute) and name_of(node) == "self"
            if not is_owner and chain_of(node)[0] not in self._own:
                self._premises.read.add(chain_of(node))
        return self._code.is_pure(value) and variables & self._own <= defined

    def _is_steady(self, value: ast.expr) -> bool:
        return self._takes(value, set())

    def _write(self, target: ast.expr, way: str, defined: set[str]) -> bool:
        name, chain = name_of(target), chain_of(target)
        self._writes[name].add(way)
        self._premises.written.add(chain)
        while isinstance(target, ast.Subscript):
            self._premises.indexed.add(chain)
            if not self._takes(target.slice, defined):
                return False
            target = target.value
        return is_named(target) and chain[0] not in self._own and name not in self._code.definitions


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Tuple | ast.List | ast.Store)
