"""Find the methods that a traced step need not call: pure ones, whose results no model reads.

Drawing an observation or filling `info` often has more branches than all the rest of a step.
"""

import ast
from collections.abc import Collection

from shieldc.tracing.source import Code, loads_of, name_of


def unneeded_methods(
    code: Code, *, reads_observation: bool, info_keys: Collection[str]
) -> set[str]:
    """Name the functions that are called only for an observation or an `info` that is not read."""

    def is_unread(value: ast.AST) -> bool:
        match parent := code.parents[value]:
            case ast.Tuple([observation, _, _, _, info]) if _is_returned_by_step(parent, code):
                is_idle_info = value is info and (isinstance(info, ast.Dict) or not info_keys)
                return is_idle_info or (value is observation and not reads_observation)
            case ast.Dict(keys, values) if value in values:
                key = keys[values.index(value)]
                is_labelled = not isinstance(key, ast.Constant) or key.value in info_keys
                return is_unread(parent) and not (is_labelled and info_keys)
            case ast.Assign([ast.Name(name)]):
                uses = loads_of(name, ast.walk(code.function_around(parent)))
                are_returned = all(isinstance(code.parents[use], ast.Tuple) for use in uses)
                return are_returned and all(_may_leave(use, value) for use in uses)
        return False

    def _may_leave(use: ast.AST, value: ast.AST) -> bool:
        returned = code.parents[use]
        is_info = isinstance(value, ast.Dict) and returned.elts[-1] is use  # type: ignore[attr-defined]
        return _is_returned_by_step(returned, code) if is_info else is_unread(use)

    needed, called = set[str](), set[str]()
    for node, parent in code.parents.items():
        if isinstance(node, ast.Name | ast.Attribute) and name_of(node) in code.definitions:
            is_called = isinstance(parent, ast.Call) and parent.func is node
            (called if is_called and is_unread(parent) else needed).add(name_of(node))
    return {name for name in called - needed if all(map(code.is_pure, code.definitions[name]))}


def _is_returned_by_step(result: ast.AST, code: Code) -> bool:
    is_returned = isinstance(code.parents[result], ast.Return) and len(result.elts) == 5  # type: ignore[attr-defined]
    return is_returned and getattr(code.function_around(result), "name", "") == "step"
