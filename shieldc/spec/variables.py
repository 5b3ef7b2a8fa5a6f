"""Read the paths that a spec's `state` gives to its variables."""

import ast

from shieldc.errors import Problems
from shieldc.text import shortened
from shieldc_runtime.core.states import Variable

_ROOTS = ("env", "observation")


def read_variables(paths: dict[str, str], problems: Problems) -> tuple[Variable, ...]:
    """Return the variables in the spec's order. Mistakes go to `problems`."""
    variables = []
    for name, text in paths.items():
        try:
            variables.append(Variable(name, *_parsed(text)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            variables.append(Variable(name, True, ()))
            problems.add(
                ("state", name),
                f"cannot read {shortened(text)!r}. A path starts at `env` or `observation`, and "
                "has only attributes, indices and keys, as in env.tank.level or "
                'observation["at"][0].',
            )
    return tuple(variables)


def _parsed(text: str) -> tuple[bool, tuple[tuple[bool, str | int], ...]]:
    node, path = ast.parse(text.strip(), mode="eval").body, list[tuple[bool, str | int]]()
    while not (isinstance(node, ast.Name) and node.id in _ROOTS):
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            path.insert(0, (True, node.attr))
        elif isinstance(node, ast.Subscript):
            # YAML makes quotes awkward, so a key may go without them.
            key = (
                node.slice.id if isinstance(node.slice, ast.Name) else ast.literal_eval(node.slice)
            )
            keys = key if isinstance(key, tuple) else (key,)
            if not all(type(each) in (int, str) for each in keys):
                raise ValueError
            path[:0] = [(False, each) for each in keys]
        else:
            raise ValueError
        node = node.value
    return node.id == "observation", tuple(path)
