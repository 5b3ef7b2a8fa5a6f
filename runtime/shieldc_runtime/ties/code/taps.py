"""Tell whether a function in the place of a simulator's `step` only listens, as a logger does."""

import ast
from types import FunctionType, MethodType

from shieldc_runtime.ties.code.hashes import Definition, definition_of
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.values import closure_of, content_of


def only_taps(function: object, layer: object) -> bool:
    """Tell whether a function calls the layer's own `step` once, as it was called itself."""
    if type(function) is not FunctionType:
        return False
    held = {name: content_of(cell) for name, cell in closure_of(function).items()}
    step = MethodType(type(layer).step, layer)  # type: ignore[attr-defined]
    steps = [name for name, value in held.items() if type(value) is MethodType and value == step]
    if len(steps) != 1 or any(value is layer or value is function for value in held.values()):
        return False
    tree, uses = definition_of(function), uses_of(function)
    if tree is None or uses.stored or uses.assigns_by_name:
        return False
    return _passes_call_on(tree, steps[0])


def _passes_call_on(tree: Definition, callee: str) -> bool:
    given = tree.args
    spelt = [each.arg for each in (*given.posonlyargs, *given.args)]
    spelt += [f"*{given.vararg.arg}"] if given.vararg else []
    spelt += [f"**{given.kwarg.arg}"] if given.kwarg else []
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    if [name.id for name in names].count(callee) != 1:
        return False
    if any(each.lstrip("*") in assigned for each in spelt):
        return False
    # A call that is a whole statement of the body lies in no loop and no branch.
    body = tree.body if isinstance(tree.body, list) else [ast.Return(tree.body)]
    values = [each.value for each in body if isinstance(each, ast.Return | ast.Assign)]
    return f"{callee}({', '.join(spelt)})" in map(ast.unparse, filter(None, values))
