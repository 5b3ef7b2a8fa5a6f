"""Tell whether a function in the place of a simulator's `step` only listens, as a logger does."""

import ast
from types import FunctionType, MethodType, ModuleType

import gymnasium as gym

from shieldc_runtime.ties.code.hashes import Definition, definition_of
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.libraries import library_name
from shieldc_runtime.ties.values import closure_of, content_of, fields_of, held_by, is_editable


def only_taps(function: object, layer: object) -> bool:
    """Tell whether a function calls the layer's own `step` once, as it was called itself."""
    if type(function) is not FunctionType:
        return False
    held = {name: content_of(cell) for name, cell in closure_of(function).items()}
    step = MethodType(type(layer).step, layer)  # type: ignore[attr-defined]
    steps = [name for name, value in held.items() if type(value) is MethodType and value == step]
    tree, uses = definition_of(function), uses_of(function)
    if len(steps) != 1 or tree is None or uses.stored or uses.assigns_by_name or uses.imports:
        return False
    others = [value for name, value in held.items() if name not in steps]
    others += [function.__globals__.get(name) for name in uses.global_names]
    others += [*(function.__defaults__ or ()), function.__kwdefaults__]
    reached, its_own = held_by(others, [layer]), held_by(fields_of(layer).values(), [layer])
    shared = (reached[each] for each in reached.keys() & its_own.keys())
    if any(map(_may_lead_to_simulator, reached.values())) or any(map(is_editable, shared)):
        return False
    return _passes_call_on(tree, steps[0])


def _may_lead_to_simulator(value: object) -> bool:
    is_code = callable(value) or isinstance(value, ModuleType)
    return isinstance(value, gym.Env) or (is_code and library_name(value) is None)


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
