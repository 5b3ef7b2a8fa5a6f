"""Tell which of a function's variables hold new objects, and where the others may have come from.

After `frame = np.flipud(self.grid)`, an edit of `frame` may be one of `grid`. After
`frame = np.zeros(self.shape)` it is not. Only what is plainly new counts as new.
"""

import ast
from collections import defaultdict

from shieldc_runtime.ties.code.hashes import Definition

_SHALLOW_COPIERS = frozenset({"copy", "dict", "list", "set", "sorted"})
_MAKERS = frozenset({
    "array", "astype", "deepcopy", "empty", "empty_like", "figure", "float", "full", "full_like",
    "get_rect", "int", "kron", "len", "ones", "ones_like", "repeat", "str", "tolist", "zeros",
    "zeros_like",
})  # fmt: skip
_ACCESSORS = frozenset({"choice", "get", "pop", "setdefault"})
_COMPUTED = ast.Constant, ast.JoinedStr, ast.BinOp, ast.UnaryOp, ast.Compare


class Variables:
    """The expressions that each variable of one function is filled from."""

    def __init__(self, tree: Definition) -> None:
        # With each: how many levels inside that expression's value the variable's lies.
        self._sources = defaultdict[str, list[tuple[ast.expr, int]]](list)
        for node in ast.walk(tree):
            match node:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._fill(target, value, 0)
                case ast.NamedExpr(named, value) | ast.AnnAssign(named, _, ast.expr() as value):
                    self._fill(named, value, 0)
                case ast.For(target, value) | ast.comprehension(target, value):
                    self._fill(target, value, 1)

    def is_new(self, node: ast.expr, depth: int, asking: frozenset[str] = frozenset()) -> bool:
        """Tell whether the function has made a value, and all in it to some `depth` from 1."""
        match node:
            case _ if not depth:
                return True
            case ast.Name(name) if name not in asking:
                sources, asking = self._sources.get(name, []), asking | {name}
                return bool(sources) and all(self.is_new(s, depth + n, asking) for s, n in sources)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts) | ast.Dict(_, parts):
                return all(self.is_new(part, depth - 1, asking) for part in parts)
            case ast.ListComp(part) | ast.SetComp(part) | ast.DictComp(_, part):
                return self.is_new(part, depth - 1, asking)
            case ast.BinOp(ast.List() as left):
                return self.is_new(left, depth, asking)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                is_class = name[0].isupper()
                return name in _MAKERS or (depth == 1 and (is_class or name in _SHALLOW_COPIERS))
        return isinstance(node, (*_COMPUTED, ast.Name))

    def origins(self, node: ast.expr, depth: int) -> set[str]:
        """Name the attributes that a value may be a part of, unless it is new so far down."""
        found, seen, pending = set[str](), set[str](), [] if self.is_new(node, depth) else [node]
        for expression in pending:
            for part in ast.walk(expression):
                if isinstance(part, ast.Attribute):
                    found.add(part.attr)
                elif isinstance(part, ast.Name) and part.id not in seen:
                    seen.add(part.id)
                    sources = self._sources.get(part.id, [])
                    pending += [s for s, more in sources if not self.is_new(s, depth + more)]
        return found

    def is_a_helpers_result(self, node: ast.expr) -> bool:
        """Tell whether a variable only ever holds what some other object's method has computed."""
        sources = self._sources.get(node.id, []) if isinstance(node, ast.Name) else []
        for source, depth in sources:
            match source:
                case ast.Call(ast.Attribute(owner, name)) if not depth and name not in _ACCESSORS:
                    if ast.unparse(owner) != "self":
                        continue
            return False
        return bool(sources)

    def _fill(self, target: ast.expr, value: ast.expr, depth: int) -> None:
        if isinstance(target, ast.Name):
            self._sources[target.id].append((value, depth))
        for part in target.elts if isinstance(target, ast.Tuple | ast.List) else ():
            self._fill(part, value, depth + 1)
