"""Read a function's syntax tree, to tell how it uses each name that its instructions show.

The tree tells `self.count += 1`, which reads nothing out, from `self.count > 1`, and
`getattr(self, "slip")` from `getattr(self, key)`. Without a tree, each counts as the latter.
"""

import ast
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

from shieldc_runtime.core.ties import KnownCode
from shieldc_runtime.ties.code.hashes import (
    Definition,
    definition_of,
    instruction_hash,
    source_hash,
)
from shieldc_runtime.ties.code.uses import (
    ASSIGNERS,
    ESCAPES,
    ESCAPING_ATTRIBUTES,
    GETTERS,
    LISTINGS,
    LOOKUPS,
    METHOD_LOOKUPS,
    SELF,
    UNKNOWN,
    Uses,
    uses_in_instructions,
)
from shieldc_runtime.ties.code.variables import Variables

_ADDERS = frozenset({"add", "append", "appendleft", "extend"})
_EDITORS = _ADDERS | {
    "clear", "discard", "fill", "insert", "pop", "popitem", "popleft", "remove", "reverse",
    "setdefault", "sort", "update",
}  # fmt: skip
_NOT_INFO = frozenset({"finfo", "iinfo", "info"})  # NumPy's, and a logger's
_FORWARDERS = frozenset({"__getattr__", "__getattribute__", "__setattr__", "__delattr__"})

_known = WeakKeyDictionary[CodeType, Uses]()


def uses_of(function: FunctionType, known: KnownCode | None = None) -> Uses:
    """Return what a function uses, or did at synthesis if it is `known`. Do not change that."""
    code = function.__code__
    if known and instruction_hash(code) in known:
        return Uses.from_data(known[instruction_hash(code)])
    if code not in _known:
        tree, uses = definition_of(function), uses_in_instructions(code)
        if tree is not None:
            uses = _TreeReader(tree, uses).uses
        uses.code_hash = instruction_hash(code) if tree is None else source_hash(tree)
        _known[code] = uses
    return _known[code]


class _TreeReader(ast.NodeVisitor):
    """Sharpens what the instructions show, by reading the syntax tree."""

    def __init__(self, tree: Definition, rough: Uses) -> None:
        self.uses = Uses(has_source=True, stored_globals=rough.stored_globals)
        self._rough, self._is_display = rough, False
        self._reports: list[ast.expr] = []  # values that become a step's `info`
        self._indexed: list[ast.expr] = []
        self._infos = {"step"}  # what may be or give an `info`, though its name does not say so
        self._variables = Variables(tree)
        self._function = getattr(tree, "name", "")
        given = tree.args
        self._parameters = [argument.arg for argument in (*given.posonlyargs, *given.args)]
        self._parameters += [each.arg for each in (given.vararg, given.kwarg) if each]
        self._assigned = {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        }
        for statement in tree.body if isinstance(tree.body, list) else [tree.body]:
            self.visit(statement)
        self.uses.escape = min(self.uses.global_names & ESCAPES, default=self.uses.escape)
        if self._function == "__init__":
            self.uses.read.discard("__init__")  # That is its base's, not the simulator's.

    def visit_If(self, node: ast.If) -> None:
        """Set aside a block that only draws, as under `if self.render_mode == "human"`."""
        tested = [
            each for each in ast.walk(node.test) if isinstance(each, ast.Attribute | ast.Name)
        ]
        names = {each.attr if isinstance(each, ast.Attribute) else each.id for each in tested}
        only_tests_mode = names - {*self._parameters[:1], "unwrapped"} == {"render_mode"}
        if only_tests_mode and not node.orelse and all(map(_is_call_or_store, node.body)):
            self._visit_as_display(node)
        else:
            self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> None:
        """Set aside `self.render()`, and `self.log.append(x)`, which read nothing out."""
        match node.value:
            case ast.Call(ast.Attribute(owner, name), [], []) if "render" in name.split(
                "_"
            ) and self._is_self(owner):
                self._visit_as_display(node)
            case ast.Call(ast.Attribute(ast.Name("info") as filled, "update"), given):
                self._reports += [filled, node.value, *given]
                self.generic_visit(node)
            case ast.Call(ast.Attribute(ast.Attribute() as target, name), given, []) if (
                name in _ADDERS
            ):
                self._read(name, UNKNOWN)
                self._add_to(target, *given)
            case _:
                self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        """Set aside what goes into `info = {"wins": self.wins}`."""
        match node.targets:
            case [ast.Name("info")]:
                self._reports.append(node.value)
            case [ast.Subscript(ast.Name("info") as filled, ast.Constant(key))]:
                self._reports.append(filled)
                if self._report(key, node.value):
                    return
            case [ast.Tuple([*_, ast.Name(last)])] if _last_name(node.value) == "step":
                self._infos.add(last)
                self._reports.append(node.value)
            case [ast.Attribute() as target] if added := _added_to(target, node.value):
                self._add_to(target, added)
                return
        self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> None:
        """Set aside what goes into an `info` that is returned at once."""
        is_interface = self._function in ("step", "reset")
        if is_interface and isinstance(node.value, ast.Tuple):
            self._reports += node.value.elts[-1:]
        elif node.value is not None and (is_interface or self._function.endswith("info")):
            self._reports.append(node.value)
        self.generic_visit(node)

    def visit_Dict(self, node: ast.Dict) -> None:
        """Note the attributes that are entries of `info`."""
        for key, value in zip(node.keys, node.values, strict=True):
            if node in self._reports and (key is None or isinstance(value, ast.Dict)):
                self._reports.append(value)
            if not (node in self._reports and self._report(getattr(key, "value", None), value)):
                for part in filter(None, (key, value)):
                    self.visit(part)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        """Note `self.count += 1` and `self.counts[key] += 1`."""
        match node.target:
            case ast.Attribute() as target:
                self._add_to(target, node.value)
            case ast.Subscript(ast.Attribute() as target, key) if target.attr != "__dict__":
                self._add_to(target, key, node.value)
            case _:
                if isinstance(node.target, ast.Name):
                    self.uses.may_edit |= self._variables.origins(node.target, 1)
                self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        """Leave out the annotation."""
        for part in filter(None, (node.target, node.value)):
            self.visit(part)

    def visit_Import(self, node: ast.Import) -> None:
        """Note a module that the function imports itself."""
        if not self._is_display:
            self.uses.imports |= {(alias.name, 0, ()) for alias in node.names}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        """Note a module, and count what is taken from it as attributes."""
        names = tuple(alias.name for alias in node.names)
        if not self._is_display:
            self.uses.imports.add((node.module or "", node.level, names))
            self.uses.read.update(names)

    def visit_MatchClass(self, node: ast.MatchClass) -> None:
        """Note the attributes that a pattern tests."""
        for name in node.kwd_attrs:
            self._read(name, UNKNOWN)
        self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> None:
        """Note a global, and a function such as `getattr` that is passed on instead of called."""
        name = self._compiled_name(node.id, self._rough.global_names)
        self._note_use(node)
        if name in self._rough.global_names and self._is_display:
            self.uses.displayed.add(name)
        elif name in self._rough.global_names:
            self.uses.global_names.add(name)
            self._note_loose_reflection(name)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        """Note `self.grid[at] = 1` as an edit of `grid`, and `os.environ["NAME"]`."""
        if ast.unparse(node.slice) == ":4":  # all that a step gives but its `info`
            self._reports.append(node.value)
        if not isinstance(node.ctx, ast.Load):
            self._edit(node.value)
        else:
            self._read_key(node.slice)
            self._indexed.append(node.value)
        if _last_name(node.value) == "environ":
            self._read_variable(node.slice)
        self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        """Note `"NAME" in os.environ`, and `"name" in x.__dict__`, which lists no other."""
        if _last_name(node.comparators[0]) == "environ":
            self._read_variable(node.left)
        match node:
            case ast.Compare(ast.Constant(str(name)), [_], [ast.Attribute(owner, "__dict__")]):
                self._read(name, self._subject(owner))
                self.uses.optional.add(name)
                self.visit(owner)
            case _:
                self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        """Note an attribute that is read or assigned."""
        subject = self._subject(node.value)
        self._note_use(node)
        if not isinstance(node.ctx, ast.Load):
            self._store(node.attr, subject, self._is_held(node.value))
        elif node.attr == "__dict__":
            self.uses.listed.add(subject)
        else:
            self._read(node.attr, subject)
            self._note_loose_reflection(node.attr)
        if node.attr == "random" and _last_name(node.value) in ("np", "numpy"):
            self.uses.uses_numpy_random = True
        if node.attr in ESCAPING_ATTRIBUTES and _last_name(node.value) in ("sys", "importlib"):
            self.uses.escape = node.attr
        if _is_super(node.value):
            self.uses.inherited.add(node.attr)
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        """Note the calls that take an attribute's name, list attributes or edit one."""
        callee, name = node.func, _last_name(node.func)
        owner = callee.value if isinstance(callee, ast.Attribute) else None
        if node in self._reports:
            self._reports += [callee, *(node.args if name == "dict" else ())]
        if not self._note_reflection(name, owner, node.args):
            self.visit(callee)
        elif owner is not None and not _is_super(owner):
            self.visit(owner)
        if owner is None or self._is_held(owner):
            self.uses.called_on_held.add(name)
        if owner is not None and name in _EDITORS:
            self._edit(owner)
        if node.args and name in ("get", "pop"):
            self._read_key(node.args[0])
        if node.args and (name == "getenv" or _last_name(owner) == "environ"):
            self._read_variable(node.args[0])
        if name == "__class__" or (isinstance(callee, ast.Call) and name == "type"):
            self.uses.read.add("__init__")
        if isinstance(callee, ast.Name):
            self.uses.called.add(callee.id)
        arguments, fills_info = (
            list(node.args),
            node in self._reports and name in ("dict", "update"),
        )
        for keyword in node.keywords:
            if keyword.arg == "out":
                self._edit(keyword.value)
            if not (fills_info and self._report(keyword.arg, keyword.value)):
                arguments.append(keyword.value)
        for argument in arguments:
            if isinstance(argument, ast.Attribute):
                self.uses.passed.add((name, argument.attr))
            self.visit(argument)

    def _note_reflection(self, name: str, owner: ast.expr | None, given: list[ast.expr]) -> bool:
        """Note what a call such as `getattr(x, "a")` reaches. Return False for any other call."""
        if name in LISTINGS and given:
            self.uses.listed.add(self._subject(given[0]))
            return True
        if name in GETTERS and given:
            subject, keys = UNKNOWN, given if name == "attrgetter" else given[:1]
        elif name in LOOKUPS | {"setattr", "delattr"} and len(given) > 1:
            subject, keys = self._subject(given[0]), given[1:2]
        elif name in METHOD_LOOKUPS | ASSIGNERS and owner is not None and given:
            is_unbound = _last_name(owner) == "object"
            subject, keys = UNKNOWN, given[1:2] if is_unbound else given[:1]
        else:
            return False
        for key in keys:
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                for part in key.value.split("."):
                    (self._store if name in ASSIGNERS else self._read)(part, subject)
                    self.uses.optional.add(part)
                    self.uses.opens_info |= part.endswith(("info", "step"))
            elif self._function in _FORWARDERS and _last_name(key) in self._parameters[1:2]:
                continue  # It passes on a name that some other code has spelt out.
            elif name in ASSIGNERS:
                self.uses.assigns_by_name = True
            else:
                self.uses.looked_up_in.add(subject)
        return True

    def _note_use(self, node: ast.Name | ast.Attribute) -> None:
        is_read = isinstance(node.ctx, ast.Load)
        if is_read and (isinstance(node, ast.Attribute) or node.id in self._rough.global_names):
            (self.uses.indexed if node in self._indexed else self.uses.whole).add(_last_name(node))
        self._note_info(node)

    def _note_info(self, node: ast.Name | ast.Attribute) -> None:
        """Note an `info`, or a function that may give one, which is not just handed on."""
        name = _last_name(node)
        is_foreign = isinstance(node, ast.Attribute) and not self._is_self(node.value)
        may_be_info = name in self._infos or name.endswith("info")
        if may_be_info and not (is_foreign and name in _NOT_INFO) and node not in self._reports:
            self.uses.opens_info |= isinstance(node.ctx, ast.Load)

    def _report(self, key: object, value: ast.expr) -> bool:
        """Note an entry of `info` if it is just an attribute, and tell whether it is."""
        if type(key) is str and isinstance(value, ast.Attribute) and self._is_self(value.value):
            self.uses.reported.add((key, self._compiled_name(value.attr, self._rough.read)))
            return True
        return False

    def _note_loose_reflection(self, name: str) -> None:
        if name in LOOKUPS | METHOD_LOOKUPS | GETTERS | {"vars"}:
            self.uses.looked_up_in.add(UNKNOWN)
        self.uses.assigns_by_name |= name in ASSIGNERS

    def _visit_as_display(self, node: ast.AST) -> None:
        before, self._is_display = self._is_display, True
        self.generic_visit(node)
        self._is_display = before

    def _read(self, name: str, subject: str) -> None:
        name = self._compiled_name(name, self._rough.read)
        (self.uses.displayed if self._is_display else self.uses.read).add(name)
        if subject != SELF:
            self.uses.foreign.add(name)

    def _store(self, name: str, subject: str, is_held: bool = True) -> None:
        name = self._compiled_name(name, self._rough.foreign)
        if is_held:
            self.uses.stored_in_held.add(name)
        (self.uses.stored_to_display if self._is_display else self.uses.stored).add(name)
        if subject != SELF:
            self.uses.foreign.add(name)

    def _add_to(self, target: ast.Attribute, *values: ast.expr) -> None:
        self._store(target.attr, self._subject(target.value), self._is_held(target.value))
        if not self._is_display:
            self.uses.added_to.add(self._compiled_name(target.attr, self._rough.read))
        for node in (target.value, *values):
            self.visit(node)

    def _edit(self, node: ast.expr, depth: int = 1) -> None:
        """Note an edit in place of an object, or of what it holds so many levels down."""
        while isinstance(node, ast.Subscript):
            node, depth = node.value, depth + 1
        if isinstance(node, ast.Attribute):
            self._store(node.attr, self._subject(node.value), self._is_held(node.value))
        elif isinstance(node, ast.Name) and node.id in self._rough.global_names:
            self._store(node.id, UNKNOWN)
        else:
            self.uses.edits_arguments |= _last_name(node) in self._parameters
            self.uses.may_edit |= self._variables.origins(node, depth)

    def _is_held(self, node: ast.expr) -> bool:
        """Tell whether an object may have been there before the function ran."""
        root = node.value if isinstance(node, ast.Attribute) else node
        return not (self._variables.is_new(node, 1) or self._variables.is_a_helpers_result(root))

    def _read_key(self, key: ast.expr) -> None:
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            self.uses.keys.add(key.value)

    def _read_variable(self, key: ast.expr) -> None:
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            self.uses.variables.add(key.value)
        else:
            self.uses.escape = "environ"

    def _is_self(self, node: ast.expr) -> bool:
        is_first = isinstance(node, ast.Name) and node.id in self._parameters[:1]
        return is_first and self._assigned.isdisjoint(self._parameters[:1])

    def _subject(self, node: ast.expr) -> str:
        if self._is_self(node) or _is_super(node):
            return SELF
        return node.attr if isinstance(node, ast.Attribute) else UNKNOWN

    @staticmethod
    def _compiled_name(name: str, compiled: set[str]) -> str:
        """Return `_Robot__speed` for `__speed`, as Python does inside a class."""
        if name in compiled or not name.startswith("__"):
            return name
        return min((each for each in compiled if each.endswith(name)), default=name)


def _added_to(target: ast.Attribute, value: ast.expr) -> ast.expr | None:
    """Return the `x` of `self.count = self.count + x`."""
    is_sum = isinstance(value, ast.BinOp) and ast.unparse(value.left) == ast.unparse(target)
    return value.right if is_sum and isinstance(value, ast.BinOp) else None


def _last_name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _last_name(node) == "super"


def _is_call_or_store(node: ast.stmt) -> bool:
    """Tell whether a statement leaves the function's variables and its flow alone."""
    if isinstance(node, ast.Assign):
        return all(isinstance(target, ast.Attribute) for target in node.targets)
    return isinstance(node, ast.Expr | ast.Import | ast.ImportFrom)
