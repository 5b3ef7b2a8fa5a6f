"""Follow, in the source, the sets that can have no stand-in: such as those in braces.

With numbers that were added in a known order, such a set has its real order. Any other must reach
no code that could tell its order. Values are followed by name, which finds too much.
"""

import ast
import dis
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from shieldc.tracing.nested_code import codes_in
from shieldc.tracing.sets.blindness import Blindness
from shieldc.tracing.sets.unordered import MAKERS, hashes_alike
from shieldc.tracing.source import name_of
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.values import fields_of, held_by

# These keep or look at a set without going through it in order.
_KEEPERS = frozenset({
    *MAKERS, "bool", "deepcopy", "difference_update", "intersection_update", "isdisjoint",
    "isinstance", "issubset", "issuperset", "print",
})  # fmt: skip
_MAKE_TEXT = frozenset({"chr", "format", "join", "repr", "str"})
_VIEWS = frozenset({"items", "keys"})
_MAX_DEPTH = 3


class _Flow(NamedTuple):
    """An expression that may give a set, or `depth` collections with a set inside."""

    node: ast.AST
    depth: int


class PlainSets:
    """Finds the first place at which a step could tell the order of such a set."""

    def __init__(self, blindness: Blindness, reach: Reach, layers: Sequence[object]) -> None:
        self._code, self._blindness = blindness.code, blindness
        self._reach, self._layers = reach, layers

    def place_that_tells(self, *, merges_loops: bool) -> str | None:
        """Return that place's file and line, if there is one.

        Where the tracer `merges_loops`, it compares sets by their members, and so loses any order.
        """
        code = self._code
        places = {(name, depth) for name, each in self._shared for depth in _depths_of_sets(each)}
        made = (
            name for name in self._fields_made_by_set() if self._may_lose_its_order(ast.Name(name))
        )
        places |= {(name, 0) for name in made}
        builders = [f for f in code.functions if _builds_a_set(f.__code__)]
        if not builders and not places:
            return None
        for function in (f for f in builders if _builds_a_set(f.__code__, views=frozenset())):
            if function not in code.trees and self._may_tell(function.__code__, merges_loops):
                return _place(function.__code__, function.__code__.co_firstlineno)
        braces = filter(_makes_a_set, code.parents)
        flows = [
            _Flow(node, 0) for node in braces if merges_loops or self._may_lose_its_order(node)
        ]
        flows += [flow for place in sorted(places) for flow in self._named(*place)]
        for flow in flows:
            onward = self._onward(flow)
            if onward is None:
                tree = code.function_around(flow.node)
                function = next(f for f, each in code.trees.items() if each is tree)
                return _place(function.__code__, getattr(flow.node, "lineno", 0))
            flows += [each for each in onward if each not in flows and each.depth <= _MAX_DEPTH]
        return None

    def _may_tell(self, function: CodeType, merges_loops: bool) -> bool:
        """Judge a function whose source is lost by its instructions."""
        codes = list(codes_in(function))
        names = {name for each in codes for name in each.co_names}
        constants = (value for each in codes for value in each.co_consts)
        has_text = any(isinstance(c, str | frozenset) and not hashes_alike(c) for c in constants)
        has_loop = any(dis.opmap["GET_ITER"] in each.co_code[::2] for each in codes)
        goes_through = has_loop or not names.isdisjoint({"iter", "list", "pop", "tuple"})
        return goes_through and (merges_loops or has_text or bool(names & self._unsteady))

    @cached_property
    def _shared(self) -> list[tuple[str, object]]:
        """List the globals, defaults and class attributes in use, with their fields."""
        reach = self._reach
        owners: list[object] = [base for kind in self._classes for base in own_bases(kind)]
        owners += [each for each in reach.seen.values() if type(each) is ModuleType]
        holders = map(vars, owners)
        found = [(n, held[n]) for held in holders for n in reach.scope.names & held.keys()]
        for function, uses in reach.uses.items():
            namespace = function.__globals__
            found += [(name, namespace[name]) for name in uses.global_names & namespace.keys()]
            code, defaults = function.__code__, function.__defaults__ or ()
            found += zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False)
            found += (function.__kwdefaults__ or {}).items()
        for value in held_by((value for _, value in found), self._layers).values():
            is_record = isinstance(value, tuple) and hasattr(value, "_fields")
            is_object = own_bases(type(value)) or type(value) is SimpleNamespace
            if is_object and not any(value is layer for layer in self._layers):
                found += (value._asdict() if is_record else fields_of(value)).items()  # type: ignore[attr-defined]
        return found

    def _fields_made_by_set(self) -> list[str]:
        records = (kind for kind in self._classes if is_dataclass(kind))
        return [
            each.name for kind in records for each in fields(kind) if each.default_factory is set
        ]

    @property
    def _classes(self) -> list[type]:
        return [*self._reach.classes, *map(type, self._layers)]

    @cached_property
    def _held(self) -> list[tuple[str, object]]:
        """List all that is shared, and the attributes of the simulator's objects."""
        objects = (each for each in self._reach.seen.values() if own_bases(type(each)))
        return [*self._shared, *(item for each in objects for item in fields_of(each).items())]

    @cached_property
    def _unsteady(self) -> set[str]:
        """Name all that holds a set, or a value whose hash varies."""
        return {name for name, value in self._held if not _is_steady(value)}

    @cached_property
    def _sources(self) -> Mapping[str, list[ast.AST]]:
        """List, for each name, the expressions whose values can get into it."""
        found = defaultdict[str, list[ast.AST]](list)
        for node in self._code.parents:
            for target, value in self._bindings(node):
                parts = ast.walk(target) if isinstance(target, ast.Tuple | ast.List) else [target]
                for part in parts:
                    found[getattr(part, "arg", None) or name_of(part)].append(value)
        return found

    def _bindings(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        match node:
            case ast.Assign(targets, value):
                yield from ((target, value) for target in targets)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value is not None:
                yield node.target, node.value
            case ast.For() | ast.comprehension():
                yield node.target, node.iter
            case ast.Return(value) if value is not None:
                yield ast.Name(self._function_name(node)), value
            case ast.Call(function, arguments, keywords):
                for given in (*arguments, *(each.value for each in keywords)):
                    yield from ((parameter, given) for parameter in self._parameters(node, given))
                    if isinstance(function, ast.Attribute) and self._is_statement(node):
                        yield function.value, given

    def _is_statement(self, call: ast.Call) -> bool:
        is_own = name_of(call) in self._code.definitions
        return isinstance(self._code.parents[call], ast.Expr) and not is_own

    def _may_lose_its_order(self, braces: ast.AST) -> bool:
        pending, names = [braces], set[str]()
        if isinstance(holder := self._code.parents.get(braces), ast.Assign):
            pending += holder.targets  # for all that is added later
        elif isinstance(holder, ast.Attribute):
            pending.append(self._code.parents[holder])  # as in `{a}.union(others)`
        for tree in pending:
            for node in _values_in(tree):
                is_text = isinstance(node, ast.Constant) and not hashes_alike(node.value)
                name = name_of(node) if isinstance(node, ast.Name | ast.Attribute) else ""
                if (
                    is_text
                    or isinstance(node, ast.JoinedStr)
                    or name in self._unsteady | _MAKE_TEXT
                ):
                    return True
                if name and name not in names:
                    names.add(name)
                    pending += self._sources.get(name, ())
        return False

    def _onward(self, flow: _Flow) -> list[_Flow] | None:
        """List where a value goes from an expression. Return None if its order shows there."""
        (node, depth), code = flow, self._code
        match parent := code.parents[node]:
            case ast.BinOp() | ast.BoolOp() | ast.IfExp():
                return [_Flow(parent, depth)]
            case ast.Tuple() | ast.List() | ast.Dict() | ast.ListComp() | ast.DictComp():
                return [_Flow(parent, depth + 1)]
            case ast.Subscript() if depth and node is parent.value:
                return [_Flow(parent, depth - 1)]
            case ast.Attribute(_, "get" | "pop") if depth:
                return [_Flow(code.parents[parent], depth - 1)]
            case ast.Attribute(_, "pop"):
                return None
            case ast.Attribute(_, name) if name in (*MAKERS, "items", "values"):
                return [_Flow(code.parents[parent], depth)]
            case ast.For() | ast.comprehension() if node is parent.iter and depth:
                return self._into(parent.target, depth - 1)
            case ast.For() | ast.comprehension() if node is parent.iter:
                return [] if self._is_blind_to(node) else None
            case ast.Assign([ast.Tuple() | ast.List() as target]):
                return self._into(target, depth - 1) if depth else None
            case ast.Assign(targets):
                return [each for target in targets for each in self._into(target, depth)]
            case ast.AugAssign(op=ast.Add()) if not depth:
                return None
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr():
                return self._into(parent.target, depth)
            case ast.Return():
                calls = self._named(self._function_name(parent), depth)
                called = (each.node for each in calls)
                results = [code.parents[each] for each in called if _is_called(each, code.parents)]
                return [*calls, *(_Flow(each, depth) for each in results)]  # It may be a property.
            case ast.Starred() | ast.YieldFrom() if not depth:
                return [] if isinstance(code.parents[parent], ast.Set) else None
            case ast.keyword():
                return self._passed(code.parents[parent], flow)
            case ast.Call() if node is not parent.func:
                return self._passed(parent, flow)
        return []

    def _is_blind_to(self, node: ast.AST) -> bool:
        premises = self._blindness.premises_of([node])
        return premises is not None and premises.are_none

    def _passed(self, call: ast.AST, flow: _Flow) -> list[_Flow] | None:
        name = name_of(call)
        if name in self._code.definitions:
            parameters = self._parameters(call, flow.node)
            return [each for given in parameters for each in self._named(given.arg, flow.depth)]
        if name in ("append", "update") and isinstance(call, ast.Call):
            owner = name_of(getattr(call.func, "value", call))
            if name == "append" or flow.depth or self._is_a_set(owner):
                return self._named(owner, flow.depth + (name == "append"))
        if name in _KEEPERS or flow.depth:
            return [_Flow(call, flow.depth)]
        return [] if self._is_in_an_error(call) or self._is_blind_to(flow.node) else None

    def _is_a_set(self, name: str) -> bool:
        is_held = any(isinstance(value, set) for each, value in self._held if each == name)
        is_made = any(
            _makes_a_set(v) or name_of(v) == "set" for v in self._sources.get(name, ())[:1]
        )
        return is_held or is_made

    def _is_in_an_error(self, node: ast.AST) -> bool:
        while not isinstance(node, ast.stmt | ast.Lambda):
            node = self._code.parents[node]
        return isinstance(node, ast.Raise)

    def _into(self, target: ast.expr, depth: int) -> list[_Flow]:
        if isinstance(target, ast.Tuple | ast.List):
            return [each for part in target.elts for each in self._into(part, depth)]
        return self._named(name_of(target), depth + isinstance(target, ast.Subscript))

    def _named(self, name: str, depth: int) -> list[_Flow]:
        nodes = (n for n in self._code.parents if isinstance(n, ast.Name | ast.Attribute))
        return [_Flow(n, depth) for n in nodes if name_of(n) == name and type(n.ctx) is ast.Load]

    def _parameters(self, call: ast.AST, given: ast.AST) -> Iterator[ast.arg]:
        """Yield the parameters that an argument may be, whether or not the function is a method."""
        arguments = getattr(call, "args", [])
        for function in self._code.definitions.get(name_of(call), ()):
            every = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
            at = arguments.index(given) if given in arguments else None
            candidates = every if at is None else every[at : at + 2]
            yield from (each for each in candidates if each.arg != "self")

    def _function_name(self, node: ast.AST) -> str:
        while not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node = self._code.parents[node]
        return node.name


def _is_called(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> bool:
    return getattr(parents[node], "func", None) is node


def _makes_a_set(node: ast.AST) -> bool:
    """Tell whether an expression is a set in braces, or an operation on a dictionary's view."""
    sides = (node.left, node.right) if isinstance(node, ast.BinOp) else ()
    views = (side for side in sides if isinstance(side, ast.Call) and name_of(side) in _VIEWS)
    return isinstance(node, ast.Set | ast.SetComp) or any(views)


def _values_in(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of an expression that its value can be made of: no tests, and no keys."""
    yield tree
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Attribute):
        yield from _values_in(tree.func.value)
    if not isinstance(tree, ast.Compare | ast.Attribute):
        aside = getattr(tree, "slice", None), getattr(tree, "test", None)
        for child in ast.iter_child_nodes(tree):
            yield from () if child in aside else _values_in(child)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list | tuple) else ()


def _is_steady(value: object) -> bool:
    """Tell whether a value is numbers alone, or is only a way to get at other names."""
    if isinstance(value, list | tuple | dict):
        return all(map(_is_steady, _parts(value)))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    if isinstance(value, set | frozenset):
        return False
    is_a_holder = isinstance(value, ModuleType | np.random.Generator) or callable(value)
    return hashes_alike(value) or (is_a_holder and not isinstance(value, type))


def _depths_of_sets(value: object) -> set[int]:
    """Return how deep in a value there are sets whose order varies between processes."""
    if isinstance(value, set | frozenset):
        return set() if len(value) < 2 or all(map(hashes_alike, value)) else {0}
    parts = (part for part in _parts(value) if type(part) not in (int, float, str))
    return {depth + 1 for part in parts for depth in _depths_of_sets(part)}


def _builds_a_set(code: CodeType, views: frozenset[str] = _VIEWS) -> bool:
    return any(
        dis.opmap["BUILD_SET"] in each.co_code[::2]
        or frozenset in map(type, each.co_consts)
        or views.intersection(each.co_names)
        for each in codes_in(code)
    )


def _place(code: CodeType, line: int) -> str:
    return f"{Path(code.co_filename).name}:{line}"
