"""Users' names and lists, as they appear in messages and reports."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in islice(known, 5000)}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def unknown(noun: str, name: str, known: Sequence[str]) -> str:
    """For example: unknown label 'hoel'. Did you mean 'hole'? Labels: goal, hole."""
    guess = nearest(name, known)
    hint = f" Did you mean {guess!r}?" if guess else ""
    return f"unknown {noun} {name!r}.{hint} {noun.capitalize()}s: {listed(known) or 'none'}."


def listed(items: Sequence[object], limit: int = 16) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def shortened(text: str, limit: int = 80) -> str:
    return printable(text if len(text) <= limit else text[: limit - 3] + "...")


def printable(text: str) -> str:
    """With control characters spelt out, so that they act on no terminal and break no SVG."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
