"""Choose how to explore: a small model is replayed, and a larger one runs as a traced program."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from shieldc.sources.explore.carry_over import CarryOver
from shieldc.sources.explore.compiled import CompiledSearch, GivenUp
from shieldc.sources.explore.expansion import Expander, Variant
from shieldc.sources.explore.found import Found
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.search import Search
from shieldc.tracing import StepTracer

Start = tuple[Variant, frozenset[str]]

# Replay goes first. It finds most hidden state, and is the fast route's oracle for what it covers.
FIRST_RUNS = 600
_COMPARED_STARTS = 30


def search_compiled(
    replayed: Search,
    expander: Expander,
    growth: Growth,
    carry_over: CarryOver | None,
    further: Callable[[Callable[[str], bool]], Sequence[Start]],
) -> Found | str:
    """Search by the fast route, or else say what stops it.

    `further(is_live)` gives more variants of the live states, which resets have shown.
    """
    if expander.tracer.snapshotter.ignored:
        return "the spec has `explore.ignore`"
    if "step" in expander.tracer.settings.has_loops:
        return "`step` draws until it is satisfied"
    tracer = StepTracer(expander.tracer, _varying(replayed))
    try:
        if objection := tracer.objection():
            raise GivenUp(objection)
        _check_resets(carry_over, replayed.changed)
        found = tracer.watched(partial(_search, replayed, expander, tracer, growth, further))
        _check_resets(carry_over, found.changed)
    except GivenUp as given_up:
        replayed.judge(given_up.suspects)
        return given_up.reason
    return found


def _search(
    replayed: Search,
    expander: Expander,
    tracer: StepTracer,
    growth: Growth,
    further: Callable[[Callable[[str], bool]], Sequence[Start]],
) -> Found:
    search = CompiledSearch(replayed, expander, tracer, growth)
    visits = replayed.after_resets
    search.add(
        [(replayed.keys[s], replayed.labels[s], each) for s, each in visits], are_starts=True
    )
    search.run()
    starts = further(search.is_live)
    search.add([(each.key, labels, each.snapshot) for each, labels in starts], are_starts=False)
    search.run()
    return search.found()


def _varying(replayed: Search) -> set[str]:
    """Name what steps have changed so far, and what differs between some starts."""
    first, *others = (snapshot for _, snapshot in replayed.after_resets)
    some = islice(others[::-1], 0, None, max(len(others) // _COMPARED_STARTS, 1))
    return replayed.changed.union(*map(first.differences, some))


def _check_resets(carry_over: CarryOver | None, changed: set[str] | frozenset[str]) -> None:
    if carry_over is not None and (names := carry_over.names_among(changed)):
        raise GivenUp(f"`reset` reads or keeps `{min(names)}`")
