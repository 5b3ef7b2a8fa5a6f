"""List the names that one function could use, also in branches that no run has taken.

Code can reach an attribute only by its name. So the attributes that a function spells out are all
that it can read, unless it computes a name, as in `getattr(self, key)`, and that is noted too.
"""

import dis
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Self

SELF, UNKNOWN = "<self>", "<unknown>"  # subjects: the first parameter, and any other variable

LOOKUPS = frozenset({"getattr", "hasattr", "getattr_static"})  # of (object, name)
METHOD_LOOKUPS = frozenset({"get_wrapper_attr", "has_wrapper_attr", "__getattribute__"})
GETTERS = frozenset({"attrgetter", "methodcaller"})
ASSIGNERS = frozenset({"setattr", "delattr", "set_wrapper_attr", "__setattr__"})
LISTINGS = frozenset({"vars", "dir", "getmembers", "asdict", "astuple"})
ESCAPES = frozenset({"eval", "exec", "globals", "__import__"})
ESCAPING_ATTRIBUTES = frozenset({"import_module", "modules", "_getframe", "__globals__"})


@dataclass
class Uses:
    """What one function, with the functions inside it, does with names."""

    code_hash: str = ""
    has_source: bool = False
    read: set[str] = field(default_factory=set)  # attributes
    added_to: set[str] = field(default_factory=set)  # as in `self.n += 1`, which reads nothing out
    reported: set[tuple[str, str]] = field(default_factory=set)  # in `info`: keys and attributes
    indexed: set[str] = field(default_factory=set)  # attributes and globals, as in `table[key]`
    whole: set[str] = field(default_factory=set)  # the same, used in any other way
    keys: set[str] = field(default_factory=set)  # looked up in any dictionary
    opens_info: bool = False  # whether it does more with an `info` than fill and return it
    optional: set[str] = field(default_factory=set)  # asked for by `getattr` or `hasattr`
    stored: set[str] = field(default_factory=set)  # assigned, or visibly edited
    stored_in_held: set[str] = field(default_factory=set)  # on `SELF`, or on what that holds
    passed: set[tuple[str, str]] = field(default_factory=set)  # callees, and attributes given them
    called_on_held: set[str] = field(default_factory=set)  # functions, and methods of what is held
    may_edit: set[str] = field(default_factory=set)  # in place, through a variable
    edits_arguments: bool = False
    foreign: set[str] = field(default_factory=set)  # read or stored on anything but `SELF`
    inherited: set[str] = field(default_factory=set)  # read through `super()`
    displayed: set[str] = field(default_factory=set)  # attributes and globals, read only to draw
    stored_to_display: set[str] = field(default_factory=set)
    # Subjects, each `SELF`, `UNKNOWN` or the name of the attribute that holds the object:
    looked_up_in: set[str] = field(default_factory=set)  # by a computed name
    listed: set[str] = field(default_factory=set)  # as by `vars`
    assigns_by_name: bool = False
    global_names: set[str] = field(default_factory=set)
    stored_globals: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)  # variables
    imports: set[tuple[str, int, tuple[str, ...]]] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # of the process's environment
    uses_numpy_random: bool = False
    escape: str = ""  # a way in which it reaches names that nothing can list, such as `eval`

    def as_data(self) -> dict[str, object]:
        """Return the fields that say anything, in a form that JSON can hold."""
        fields = {name: value for name, value in vars(self).items() if value}
        return {name: sorted(v) if isinstance(v, set) else v for name, v in fields.items()}

    @classmethod
    def from_data(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `as_data`."""

        def hashable(value: object) -> object:
            return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value

        sets = {name: set(map(hashable, v)) for name, v in fields.items() if isinstance(v, list)}
        return cls(**{**fields, **sets})


def uses_in_instructions(code: CodeType) -> Uses:
    """Return what code may use, as far as its instructions show. This errs towards more."""
    uses, pending, texts = Uses(), [code], set[str]()
    for each in pending:
        pending += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
        operands: list[object] = [0, None]
        for instruction in dis.get_instructions(each):
            operation, name = instruction.opname, instruction.argval
            if operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
                uses.read.add(name)
            elif operation in ("STORE_ATTR", "DELETE_ATTR"):
                uses.stored.add(name)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                uses.global_names.add(name)
            elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                uses.stored_globals.add(name)
            elif operation == "IMPORT_NAME":
                level, names = operands[-2:]
                uses.imports.add((name, level, names or ()))  # type: ignore[arg-type]
            elif operation == "MATCH_CLASS":
                uses.read.update(operands[-1])  # type: ignore[arg-type]
            elif operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
                operands.append(name)
                texts.update([name] if isinstance(name, str) else ())
    spelt = uses.read | uses.global_names
    if spelt & (LOOKUPS | METHOD_LOOKUPS | GETTERS):
        uses.looked_up_in.add(UNKNOWN)
        uses.optional = {text for text in texts if text.isidentifier()}
        uses.read |= uses.optional
    if spelt & (LISTINGS | {"__dict__"}):
        uses.listed.add(UNKNOWN)
    if spelt & {"environ", "getenv"}:
        uses.variables = {text for text in texts if text.isidentifier()}
    if code.co_name == "__init__":
        uses.read.discard("__init__")
    uses.stored_in_held, uses.opens_info = set(uses.stored), True
    uses.called_on_held = uses.whole = spelt
    uses.uses_numpy_random = "random" in uses.read
    uses.assigns_by_name = bool(spelt & ASSIGNERS)
    uses.foreign, uses.called = uses.read | uses.stored, set(uses.global_names)
    uses.inherited = set(uses.read) if "super" in uses.global_names else set()
    uses.escape = min(uses.global_names & ESCAPES | uses.read & ESCAPING_ATTRIBUTES, default="")
    return uses
