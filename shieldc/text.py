"""Format users' names and lists for messages and reports."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that `name` is most likely a misspelling of, if any is close."""
    by_folded = {candidate.casefold(): candidate for candidate in islice(known, 5000)}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def unknown(noun: str, name: str, known: Sequence[str]) -> str:
    """Say that a name is unknown, suggest the nearest one, and list those that are known."""
    guess = nearest(name, known)
    hint = f" Did you mean {guess!r}?" if guess else ""
    return f"unknown {noun} {name!r}.{hint} {noun.capitalize()}s: {listed(known) or 'none'}."


def listed(items: Sequence[object], limit: int = 16) -> str:
    """Join the first `limit` items with commas, and count the rest."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def shortened(text: str, limit: int = 80) -> str:
    """Cut text to `limit` characters, and make it printable."""
    return printable(text if len(text) <= limit else text[: limit - 3] + "...")


def printable(text: str) -> str:
    """Spell out control characters, so that they act on no terminal and break no SVG."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
