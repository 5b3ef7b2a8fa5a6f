"""The syntax trees of all that a step can run, and what they show of purity and of names."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from types import FunctionType

import numpy as np

from shieldc_runtime.ties.code.hashes import Definition, definition_of

# These give an object that shares no data with any other.
_MAKERS = frozenset({
    "array", "astype", "concatenate", "empty", "eye", "flatten", "float", "full", "full_like",
    "hstack", "int", "len", "ones", "ones_like", "pad", "stack", "vstack", "zeros", "zeros_like",
})  # fmt: skip
_PURE_CALLS = _MAKERS | {
    "abs", "all", "any", "arange", "argmax", "argmin", "argwhere", "array_equal", "asarray", "bool",
    "chr", "clip", "copy", "count", "count_nonzero", "dict", "dist", "divmod", "enumerate",
    "expand_dims", "flip", "float32", "float64", "frozenset", "get", "index", "int32", "int64",
    "int8", "isin", "isinstance", "items", "join", "keys", "linspace", "list", "lower", "max",
    "mean", "min", "nonzero", "norm", "ord", "range", "ravel", "repeat", "reshape", "reversed",
    "roll", "rot90", "round", "set", "sorted", "std", "str", "sum", "tile", "tolist", "transpose",
    "tuple", "uint8", "upper", "values", "where", "zip",
}  # fmt: skip


class Code:
    """Some functions. A name stands for every function, variable and attribute that has it."""

    def __init__(self, functions: Iterable[FunctionType]) -> None:
        # Python 3.14 makes a function of a class's annotations, which no step calls.
        self.functions = [each for each in functions if each.__name__ != "__annotate__"]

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
        """Tell whether some code changes nothing but what it has made itself, and draws nothing."""
        fresh = _fresh_in(node) if isinstance(node, ast.FunctionDef) else set()
        for each in ast.walk(node):
            if isinstance(each, ast.NamedExpr | ast.Nonlocal | ast.Global | ast.Yield):
                return False
            if (edited := _edited_by(each)) is not None:
                if getattr(edited, "id", None) not in fresh:
                    return False
                continue
            is_called = isinstance(each, ast.Call)
            name = name_of(each) if is_called or isinstance(each, ast.Attribute) else ""
            if isinstance(each, ast.Call) and name not in self.definitions and not _is_pure(each):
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


def _is_pure(call: ast.Call) -> bool:
    """Tell whether a call is of a library's function that only computes."""
    name = name_of(call)
    if isinstance(ufunc := vars(np).get(name), np.ufunc):
        return len(call.args) <= ufunc.nin  # One more would be written to.
    return name in _PURE_CALLS or callable(getattr(math, name, None))


def _edited_by(node: ast.AST) -> ast.expr | None:
    """Return what a node may change in place."""
    match node:
        case ast.Attribute(owner, _, ast.Store() | ast.Del()):
            return owner
        case ast.Subscript(owner, _, ast.Store() | ast.Del()):
            return owner
        case ast.AugAssign(ast.Name() as variable) | ast.keyword("out", variable):
            return variable
        case ast.Call(ast.Attribute(owner, "append" | "extend" | "fill" | "reverse")):
            return owner
    return None


def _fresh_in(function: ast.FunctionDef) -> set[str]:
    """Name the variables that only ever hold what the function has made."""

    def is_new(value: ast.expr) -> bool:
        if isinstance(value, ast.Call):
            may_be_a_view = any(each.arg == "copy" for each in value.keywords)
            return name_of(value) in _MAKERS | {"copy"} and not may_be_a_view
        return isinstance(value, ast.Constant | ast.List | ast.Dict | ast.ListComp | ast.BinOp)

    nodes = list(ast.walk(function))
    made = [n.targets[0] for n in nodes if isinstance(n, ast.Assign) and is_new(n.value)]
    made += [n.target for n in nodes if isinstance(n, ast.AugAssign)]
    variables = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    others = {each.id for each in variables if each not in made}
    return (
        {each.id for each in variables} - others - {n.arg for n in nodes if isinstance(n, ast.arg)}
    )
