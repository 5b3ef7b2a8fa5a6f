"""Fingerprint a function's code, blind to comments, docstrings, layout and file names.

The fingerprint is that of the function's syntax tree, which is the same on every version of Python.
A file may have been edited since it was imported, so a tree counts only if it compiles to the very
instructions that are running. Where none does, the instructions themselves are hashed, and the
fingerprint holds for this version of Python alone.
"""

import ast
import dis
import linecache
import sys
import warnings
from collections import defaultdict
from functools import lru_cache
from hashlib import sha256
from types import CodeType, FunctionType
from typing import NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# Annotations decide nothing. Defaults are tied as the values that they gave.
_UNHASHED = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "ctx"})
_UNHASHED_AT_TOP = frozenset({"name", "decorator_list", "defaults", "kw_defaults"})
# These vary with layout, and with what else was compiled at the same time.
_FILLERS = frozenset({"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN", "RESUME"})
_JUMPS = frozenset(dis.hasjrel)


class Source(NamedTuple):
    """A function as its file has it."""

    tree: Definition
    first_line: int
    code: CodeType


def definition_of(function: FunctionType) -> Definition | None:
    """Return the syntax tree of a function, or None if its source is lost or has changed."""
    code = function.__code__
    file = code.co_filename
    if file == "<dynamic-code>":  # as cloudpickle renames it
        file = function.__globals__.get("__file__", "")
    linecache.checkcache(file)
    text = "".join(linecache.getlines(file, function.__globals__))
    running = instructions(code)
    candidates = sorted(
        _functions_in(text).get(code.co_name, ()),
        key=lambda source: abs(source.first_line - code.co_firstlineno),
    )
    return next((each.tree for each in candidates if instructions(each.code) == running), None)


def source_hash(tree: Definition) -> str:
    """Hash a function's syntax tree."""
    return sha256(_written(tree, _UNHASHED | _UNHASHED_AT_TOP).encode()).hexdigest()


@lru_cache(4096)
def instruction_hash(code: CodeType) -> str:
    """Hash a function's instructions, for this version of Python."""
    return sha256(f"{sys.version_info[:2]} {instructions(code)}".encode()).hexdigest()


def instructions(code: CodeType) -> list[object]:
    """List what a code object does, without its lines, its docstring or its own name."""
    bytecode = dis.Bytecode(code)
    positions, kept = dict[int, int](), list[dis.Instruction]()
    for instruction in bytecode:
        positions[instruction.offset] = len(kept)
        if instruction.opname not in _FILLERS:
            kept.append(instruction)
    n_arguments = code.co_argcount + code.co_kwonlyargcount
    listed: list[object] = [code.co_argcount, code.co_varnames[:n_arguments]]
    for instruction in kept:
        operand = instruction.argval
        if instruction.opcode in _JUMPS:
            operand = positions[operand]
        elif instruction.opcode in dis.hasconst:
            operand = code.co_consts[instruction.arg or 0]
        listed.append((instruction.opname.replace("METHOD", "ATTR"), _operand(operand)))
    for handler in bytecode.exception_entries:  # type: ignore[attr-defined]
        listed.append([positions.get(at) for at in (handler.start, handler.end, handler.target)])
    return listed


def _operand(value: object) -> object:
    if isinstance(value, CodeType):
        return instructions(value)
    if isinstance(value, frozenset):
        return sorted(map(ascii, value))
    return ascii(value)


@lru_cache(64)
def _functions_in(text: str) -> dict[str, list[Source]]:
    """Compile a file again, and pair each function's tree with its code, by name."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They were given at its import.
            module = ast.parse(text)
            trees = [node for node in ast.walk(module) if isinstance(node, Definition)]
            first_lines = [_first_node(tree).lineno for tree in trees]
            # Lambdas can share a line, so each function gets a first line of its own.
            marks = range(len(text) + 2, len(text) + 2 + len(trees))
            for mark, tree in zip(marks, trees, strict=True):
                node = _first_node(tree)
                node.lineno = node.end_lineno = mark
                node.col_offset = node.end_col_offset = 0
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as in a notebook
            pending = [compile(module, "", "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError):
        return {}
    found = defaultdict[str, list[Source]](list)
    for code in pending:
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        if code.co_firstlineno in marks:
            at = marks.index(code.co_firstlineno)
            found[code.co_name].append(Source(trees[at], first_lines[at], code))
    return found


def _first_node(tree: Definition) -> ast.expr | ast.stmt:
    return (
        tree if isinstance(tree, ast.Lambda) or not tree.decorator_list else tree.decorator_list[0]
    )


def _written(node: object, unhashed: frozenset[str] = _UNHASHED) -> str:
    """Write a tree out as `ast.dump` does, without what differs between versions of Python."""
    if isinstance(node, list):
        return f"[{','.join(_written(item) for item in node if not _is_docstring(item))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):
        return f"f{_written([part for part in node.values if getattr(part, 'value', 0) != ''])}"
    fields = [
        f"{name}={_written(value, unhashed if name == 'args' else _UNHASHED)}"
        for name, value in ast.iter_fields(node)
        if name not in unhashed and value is not None and value != []
    ]
    return f"{type(node).__name__}({','.join(fields)})"


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
