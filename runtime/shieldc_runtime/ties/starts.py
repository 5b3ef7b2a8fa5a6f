"""Check that an episode starts with values that synthesis has followed.

A simulator's state can have more in it than the spec names: a wear, a wind, a deck of cards.
Synthesis followed each way in which those can stand, and kept a **signature**, a short hash, of
each. Where it left a number unknown, the signature has a gap, and a **pattern** gives the number's
range. A start is covered if, under some pattern that its numbers fit, its signature is a known one.
"""

from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

import numpy as np

from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.ties import Bound, StartTie
from shieldc_runtime.ties.walk.roots import Root
from shieldc_runtime.ties.walk.tokens import AnyNumber, AnyNumbers
from shieldc_runtime.ties.walk.walker import Place, Walk

Tokens = dict[str, list[object]]  # by path
Pattern = Sequence[Bound]

_SMALL = 16  # items. A model's copies of a simulator may share a larger value.


def state_places(walk: Walk, roots: Iterable[Root]) -> list[Place]:
    """List the places in these roots that change in play."""
    return [place for root in roots for place in walk.places(root) if place.is_state]


def tokens_of(walk: Walk, places: Iterable[Place]) -> Tokens:
    """Describe some places, and say which other attributes are the very same list or array."""
    found = {}
    for place in places:
        found[place.path], value = walk.tokens(place), place.value
        is_editable = type(value) in (list, dict, set, np.ndarray, AnyNumbers)
        if is_editable and place.name not in walk.scope.logs and _size(value) <= _SMALL:
            held = vars(place.root.layer).items() if place.root.is_attribute else ()
            aliases = sorted(name for name, other in held if other is value and name != place.name)
            found[place.path] += [name for name in aliases if _is_read(walk, name)]
    return found


def pattern_in(tokens: Tokens) -> tuple[Bound, ...]:
    """Return the ranges of the numbers that a model's own copy of a simulator leaves unknown."""
    return tuple(
        Bound(
            path,
            at,
            float(token.low),
            float(token.high),
            not issubclass(token.kind, float | np.floating),
        )
        for path, each in tokens.items()
        for at, token in enumerate(each)
        if type(token) is AnyNumber
    )


def signatures(tokens: Tokens, pattern: Pattern, state: int | None) -> tuple[int, list[int]]:
    """Return the signature of a start, and that of each of its places."""
    parts = []
    for path, each in tokens.items():
        gapped = list(each)
        for bound in pattern:
            if bound.path == path and _fits(gapped, bound):
                gapped[bound.position] = tuple(bound)
        parts.append(signature_of((path, gapped)))
    return signature_of((state, parts)), parts


def uncovered(tie: StartTie, tokens: Tokens, state: int) -> list[str]:
    """Return no path if synthesis has covered this start, and else the paths that are at fault."""
    tokens = {p: each for p, each in tokens.items() if p not in tie.numbered or each != [state]}
    known, tokens = set[str](), with_state(tokens, tie.decided, state)
    for pattern in tie.patterns:
        whole, parts = signatures(tokens, pattern, state if tie.rule == "by state" else None)
        if tie.rule != "each" and _is_among(whole, tie):
            return []
        known.update(path for path, part in zip(tokens, parts, strict=True) if _is_among(part, tie))
    unknown = [path for path in tokens if path not in known]
    return unknown if unknown or tie.rule == "each" else list(tokens)


def paths_to_check(tie: StartTie, state: int, model_starts: Ints) -> frozenset[str]:
    """Return the paths that count in a start in this state, under the rule "each"."""
    if tie.only_start is None:
        is_usual = model_starts.take(model_starts.searchsorted(state), mode="clip") == state
    else:
        is_usual = state == tie.only_start
    paths = tie.paths if is_usual else tie.paths - tie.pinned
    return paths if tie.decided and _is_among(signature_of(state), tie) else paths - tie.decided


def with_state(tokens: Tokens, paths: frozenset[str], state: int) -> Tokens:
    """Add the state to the tokens of the paths whose values it decides."""
    return {path: [*each, state] if path in paths else each for path, each in tokens.items()}


def signature_of(value: object) -> int:
    """Return a short hash."""
    return int.from_bytes(blake2b(ascii(value).encode(), digest_size=8).digest())


def _is_read(walk: Walk, name: str) -> bool:
    is_free = name in walk.scope.free_names or walk.namer.is_waived(f"env:{name}", name)
    return name in walk.scope.names and not is_free


def _fits(tokens: list[object], bound: Bound) -> bool:
    number = tokens[bound.position] if bound.position < len(tokens) else None
    if type(number) is AnyNumber:
        return True
    if type(number) is not int and (bound.is_whole or type(number) is not float):
        return False
    assert isinstance(number, int | float)
    return bound.low <= number <= bound.high or (bound.low, bound.high) == (-np.inf, np.inf)


def _size(value: object) -> int:
    if type(value) is np.ndarray:
        return value.size
    if type(value) is AnyNumbers:
        return len(value.items)
    assert isinstance(value, Collection)
    items = value.values() if isinstance(value, dict) else value
    return len(items) if len(items) <= _SMALL and all(map(_is_scalar, items)) else _SMALL + 1


def _is_scalar(value: object) -> bool:
    return type(value) is AnyNumber or np.isscalar(value)


def _is_among(signature: int, tie: StartTie) -> bool:
    at = int(tie.signatures.searchsorted(np.uint64(signature)))
    return at < len(tie.signatures) and tie.signatures.item(at) == signature
