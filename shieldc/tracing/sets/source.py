"""The syntax trees of all that a step can run, and what they show of purity and of names."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from types import FunctionType

from shieldc_runtime.ties.code.hashes import Definition, definition_of

_PURE_CALLS = frozenset({
    "abs", "all", "any", "array", "array_equal", "asarray", "bool", "clip", "dist", "divmod", "exp",
    "float", "frozenset", "get", "hypot", "int", "isinstance", "len", "list", "max", "min", "norm",
    "range", "round", "set", "sign", "sorted", "sqrt", "sum", "tuple", "zip",
})  # fmt: skip


class Code:
    """Some functions. A name stands for every function, variable and attribute that has it."""

    def __init__(self, functions: Iterable[FunctionType]) -> None:
        self.functions = list(functions)

    @cached_property
    def trees(self) -> dict[FunctionType, Definition]:
        """The tree of each function whose source is known."""
        return {f: tree for f in self.functions if (tree := definition_of(f)) is not None}

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """The node that each node lies in."""
        nodes = (node for tree in self.trees.values() for node in ast.walk(tree))
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def definitions(self) -> dict[str, list[ast.FunctionDef]]:
        """The functions of each name, inner ones too."""
        found = defaultdict[str, list[ast.FunctionDef]](list)
        for node in {*self.trees.values(), *self.parents}:
            if isinstance(node, ast.FunctionDef):
                found[node.name].append(node)
        return dict(found)

    def function_around(self, node: ast.AST) -> ast.AST:
        """Return the outermost function that a node lies in."""
        while node in self.parents:
            node = self.parents[node]
        return node

    def is_pure(self, node: ast.AST, asking: frozenset[str] = frozenset()) -> bool:
        """Tell whether some code changes nothing but its own variables, and draws nothing."""
        for each in ast.walk(node):
            is_stored = isinstance(getattr(each, "ctx", None), ast.Store | ast.Del)
            if is_stored and isinstance(each, ast.Attribute | ast.Subscript):
                return False
            if isinstance(each, ast.NamedExpr | ast.Nonlocal | ast.AugAssign | ast.Yield):
                return False
            is_called = isinstance(each, ast.Call)
            name = name_of(each) if is_called or isinstance(each, ast.Attribute) else ""
            if is_called and name not in self.definitions and name not in _PURE_CALLS:
                return False
            bodies = () if name in asking else self.definitions.get(name, ())
            if not all(self.is_pure(body, asking | {name}) for body in bodies):
                return False
        return True

    def names_read(self, node: ast.AST) -> set[str]:
        """Name the variables and attributes that some code reads, in what it calls too."""
        names, pending = set[str](), [node]
        for tree in pending:
            found = {name_of(each) for each in ast.walk(tree) if is_named(each)} - names
            pending += [body for name in found for body in self.definitions.get(name, ())]
            names |= found
        return names


def name_of(node: ast.AST) -> str:
    """Return the last name in `a.b`, `a.b[i]` or `a.b(x)`, or none if there is no such name."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.value if isinstance(node, ast.Subscript) else node.func
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def loads_of(name: str | None, nodes: Iterable[ast.AST]) -> list[ast.Name]:
    """List the nodes that read this variable, or with None any."""
    variables = (node for node in nodes if isinstance(node, ast.Name))
    return [v for v in variables if isinstance(v.ctx, ast.Load) and name in (None, v.id)]


def is_named(node: ast.AST) -> bool:
    """Tell whether a node is a variable or an attribute."""
    return isinstance(node, ast.Name | ast.Attribute)


def stored_in(node: ast.AST) -> set[str]:
    """Name the variables that some code assigns."""
    variables = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in variables if isinstance(each.ctx, ast.Store)}
