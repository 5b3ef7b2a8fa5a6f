"""Format users' names and lists for messages and reports."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that `name` is most likely a misspelling of, if any is close."""
    by_folded = {candidate.casefold(): candidate for candidate in islice(known, 5000)}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def unknown(noun: str, name: str, known: Sequence[str], *, slips_only: bool = False) -> str:
    """Say that a name is unknown, suggest the nearest one, and list those that are known.

    With `slips_only`, nothing is suggested that would drop a negation or another operator.
    """
    guess = nearest(name, (each for each in known if not slips_only or _is_slip(name, each)))
    hint = f" Did you mean {guess!r}?" if guess else ""
    return f"unknown {noun} {name!r}.{hint} {noun.capitalize()}s: {listed(known) or 'none'}."


def _is_slip(typed: str, meant: str) -> bool:
    """Tell whether two names differ as by a slip of the fingers, and not by a sign or an affix."""
    if typed[:1] in "FGX" and typed[:1] != meant[:1]:  # It may begin with an operator.
        return typed.casefold() == meant.casefold()
    typed, meant = (re.sub(r"(?<=\w)[-_ ](?=\w)", "", name.casefold()) for name in (typed, meant))
    has_signs = not all(sign.isalnum() for sign in set(typed) ^ set(meant))
    begins_alike = typed[:1] == meant[:1] or sorted(typed[:2]) == sorted(meant[:2])
    return begins_alike and abs(len(typed) - len(meant)) <= 1 and not has_signs


def listed(items: Sequence[object], limit: int = 16) -> str:
    """Join the first `limit` items with commas, and count the rest."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return printable(", ".join(map(str, items[:limit]))) + more


def shortened(text: str, limit: int = 80) -> str:
    """Cut text to `limit` characters, and make it printable."""
    return printable(text if len(text) <= limit else text[: limit - 3] + "...")


def as_lines(lines: Iterable[str]) -> str:
    """Join the lines of a report, so that no name in one can begin another."""
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """Spell out control characters, so that they act on no terminal and break no SVG."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
