"""Find the methods that a traced step need not call: pure ones, whose results no model reads.

Drawing an observation or filling `info` often has more branches than all the rest of a step.
"""

import ast
from collections.abc import Collection
from typing import NamedTuple

from shieldc.tracing.source import Code, loads_of, name_of


class Slicing(NamedTuple):
    """What is read of the results of a simulator's outermost `step`."""

    code: Code
    step: ast.AST
    reads_observation: bool
    info_keys: Collection[str]

    def unneeded_methods(self) -> set[str]:
        """Name the pure functions that are called only for what is not read."""
        code, needed, called = self.code, set[str](), set[str]()
        for node, parent in code.parents.items():
            if isinstance(node, ast.Name | ast.Attribute) and name_of(node) in code.definitions:
                is_called = isinstance(parent, ast.Call) and parent.func is node
                (called if is_called and self._is_unread(parent) else needed).add(name_of(node))
            if isinstance(node, ast.Attribute) and _may_be_the_step(node):
                return set()  # It may be that same `step`, whose results are then read.
        return {name for name in called - needed if all(map(code.is_pure, code.definitions[name]))}

    def _is_unread(self, value: ast.AST) -> bool:
        parent = self.code.parents[value]
        if isinstance(parent, ast.Dict) and value in parent.values:
            key = parent.keys[parent.values.index(value)]
            is_labelled = not isinstance(key, ast.Constant) or key.value in self.info_keys
            return self._positions(parent) == {4} and not (is_labelled and self.info_keys)
        unread = {0} if not self.reads_observation else set[int | None]()
        return self._positions(value) <= (unread if self.info_keys else unread | {4})

    def _positions(self, value: ast.AST) -> set[int | None]:
        """Return where among the step's results a value goes. None stands for any other use."""
        parents, uses = self.code.parents, [value]
        match parents[value]:
            case _ if self.code.function_around(value) is not self.step:
                return {None}
            case ast.Assign([ast.Name(name)]):
                uses = [*loads_of(name, ast.walk(self.step))]

        def position(use: ast.AST) -> int | None:
            results = parents[use]
            is_returned = isinstance(parents.get(results), ast.Return)
            parts = results.elts if is_returned and isinstance(results, ast.Tuple) else []
            return list(map(id, parts)).index(id(use)) if len(parts) == 5 else None

        return set(map(position, uses))


def _may_be_the_step(method: ast.Attribute) -> bool:
    return method.attr == "step" and name_of(method.value) != "super"
