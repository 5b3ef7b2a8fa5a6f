"""Find the states in which episodes start: by following `reset`, or by trying some seeds."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from random import Random

from shieldc import limits, progress
from shieldc.sources.explore.carry_over import CarryOver
from shieldc.sources.explore.expansion import Expander, Variant
from shieldc.sources.explore.hidden import Advisor
from shieldc.sources.explore.search import Search
from shieldc.text import listed
from shieldc.tracing import (
    CannotFollow,
    Copy,
    Dependence,
    GeneratorWatch,
    Retry,
    Root,
    Snapshot,
    current,
)
from shieldc_runtime import ModelError

# A start this rare comes from rounding. It is left out, since a reset into it raises.
NEGLIGIBLE = 1e-13
_COMPARED_RESETS, _STEPS_PLAYED, _MAX_EPISODES = 4, 100, 200
_CARRIED = "it changes from one episode to the next, and steps depend on it"

Start = tuple[Variant, frozenset[str]]


@dataclass(eq=False)
class _Likeliest:
    chance: float
    variant: Variant
    first: Variant  # for a spot check


class Starts:
    """Feeds a search with starts."""

    def __init__(self, root: Root, expander: Expander, search: Search, advisor: Advisor) -> None:
        self._root, self._expander, self._search, self._advisor = root, expander, search, advisor
        self._tracer, self._snapshotter = expander.tracer, expander.tracer.snapshotter
        self.carry_over: CarryOver | None = None  # unless the starts are sampled
        self.further: dict[int, Start] = {}  # by seed: more real starts, beside the sampled ones
        self.accepted: list[int] = []  # the seeds of those whose states are live
        self.runs = 0  # of the last reset that was followed

    def real(self, seed: int) -> Start:
        """Reset the real environment, and take a snapshot."""
        observation, snapshotter = self._root.env.reset(seed=seed)[0], self._snapshotter
        key, labels = self._expander.reader.state(self._root, observation)
        snapshotter.spans = []
        snapshot = identity = snapshotter.take(self._root)
        self._expander.check_ranges(snapshotter)
        if snapshotter.ignored:
            identity = snapshotter.take(self._root, without=snapshotter.ignored)
        return Variant(key, snapshot, identity, False), labels

    def check_carried_over(self, *, plays: bool) -> Snapshot:
        """Hide what outlasts a reset, such as a count of episodes. Return a start's snapshot.

        If it `plays` in between, that stands in for `follow_later_resets`.
        """
        first, settings = self.real(0)[0], self._tracer.settings
        if plays:
            self._play()
        second = self.real(0)[0]
        names = first.identity.differences(second.identity) - settings.carried
        if names and first.key == second.key and self._is_seeded():
            hiding = settings.hiding(names, self._tracer.read)
            raise Retry(replace(hiding, carried=settings.carried | names))
        if needed := settings.carried & settings.exact:
            raise self._advisor.refusal(_CARRIED, needed, first.snapshot, second.snapshot)
        return second.snapshot

    def sample(self, seeds: range) -> None:
        """Add the starts of these seeds."""
        self._hide_unread(*(self.real(seed)[0].identity for seed in range(_COMPARED_RESETS)))
        with progress.stage("Resetting", len(seeds)) as advance:
            for seed in seeds:
                self._search.add_start(*self.real(seed))
                advance(1)

    def try_further(self, seeds: range) -> None:
        """Note the starts of more seeds. The runtime accepts any whose state is known."""
        self.further = {seed: self.real(seed) for seed in seeds}

    def further_among(self, is_live: Callable[[str], bool]) -> list[Start]:
        """Return those further starts that are variants of live states."""
        self.accepted = [seed for seed, (each, _) in self.further.items() if is_live(each.key)]
        return [self.further[seed] for seed in self.accepted]

    def follow_first(self, first: Snapshot) -> None:
        """Add every start that the first reset can give."""
        self.carry_over = CarryOver(self._root, self._expander, first)
        self.follow(first)

    def follow(self, before: Snapshot) -> None:
        """Add every start that a reset of this snapshot can give."""
        firsts: dict[str, Snapshot] = {}
        # Of variants that differ only in what the spec ignores, the likeliest stands for all.
        seen: dict[tuple[str, Snapshot], _Likeliest] = {}

        def run(copy: Copy) -> tuple[str, frozenset[str], _Likeliest]:
            observation, chance = copy.root.env.reset()[0], current().chance
            key, labels = self._expander.reader.state(copy.root, observation)
            variant = None if self._snapshotter.ignored else self._expander.variant(copy, key)
            identity = self._expander.identity(copy) if variant is None else variant.identity
            found = seen.get((key, identity))
            if found is None:
                if firsts.setdefault(key, identity) != identity:
                    self._search.hide_differences(firsts[key], identity)
                variant = variant or self._expander.variant(copy, key)
                found = seen[key, identity] = _Likeliest(chance, variant, variant)
            elif variant is None and chance > found.chance:
                found.chance, found.variant = chance, self._expander.variant(copy, key)
            return key, labels, found

        def rerun(copy: Copy) -> tuple[str, frozenset[str]]:
            return self._expander.reader.state(copy.root, copy.root.env.reset()[0])

        try:
            with progress.stage("Following reset"):
                runs = self._tracer.watched(
                    partial(self._tracer.follow, before, "reset", run, itemgetter(0, 1), rerun)
                )
        except Dependence as dependence:
            raise Retry(self._tracer.settings.revealing(dependence.names)) from None
        except CannotFollow as error:
            raise ModelError(
                f"{error} To start from some seeds instead, add `explore: {{resets: 1000}}`."
            ) from None
        self.runs, chances = len(runs), defaultdict[str, float](float)
        for chance, (key, _, _) in runs:
            chances[key] += chance
        for key, labels, found in dict.fromkeys(map(itemgetter(1), runs)):
            if chances[key] > NEGLIGIBLE:
                self._search.add_start(found.variant, labels)
                self._search.add_variant(found.first, labels)

    def follow_later_resets(self, first: Snapshot, search_on: Callable[[], None]) -> None:
        """Follow `reset` from each way in which an episode can leave what it does not clear."""
        search, carry_over, runs, rounds = self._search, self.carry_over, 0, 0
        while carry_over and (
            snapshots := carry_over.new_in(
                [snapshot for _, snapshot in search.visits], search.changed
            )
        ):
            runs, rounds = runs + self.runs * len(snapshots), rounds + 1
            if runs > 5 * limits.TRACED_RUNS or rounds > _MAX_EPISODES:
                raise self._carries_too_much(carry_over.names or frozenset(), first, snapshots[-1])
            for snapshot in snapshots:
                self.follow(snapshot)
            search_on()

    def hide_what_no_reset_assigns(self, changed: frozenset[str]) -> None:
        """Try to do without what steps write and resets leave, of which seeds show one value."""
        settings, assigned = self._tracer.settings, self._tracer.survey.stored_by_reset
        names = frozenset(n for n in changed if assigned.isdisjoint(n.split(".")))
        names -= self._snapshotter.ignored.union(settings.absent, settings.exact, settings.unknown)
        if names:
            raise Retry(settings.hiding(names, self._tracer.read))

    def _carries_too_much(
        self, names: frozenset[str], first: Snapshot, last: Snapshot
    ) -> ModelError:
        if needed := names & self._tracer.settings.exact & first.differences(last):
            return self._advisor.refusal(_CARRIED, needed, first, last)
        return ModelError(
            f"`reset` reads or keeps {listed(sorted(names))}, which an episode can leave in too "
            "many ways to follow. Have `reset` assign new values, or start from some seeds "
            "instead: `explore: {resets: 1000}`."
        )

    def _play(self) -> None:
        env, moves, random = self._root.env, self._expander.moves, Random(0)
        for _ in range(_STEPS_PLAYED):
            if any(moves.make(env, random.choice(moves.legal(env)))[2:4]):
                env.reset(seed=0)

    def _hide_unread(self, first: Snapshot, *others: Snapshot) -> None:
        """Hide now what resets vary and steps never mention, rather than after a whole search."""
        settings = self._tracer.settings
        names = frozenset[str]().union(*(first.differences(other) for other in others))
        names -= self._tracer.read.union(settings.absent, settings.exact, settings.unknown)
        if names:
            raise Retry(settings.hiding(names, self._tracer.read))

    def _is_seeded(self) -> bool:
        """Tell whether the seed decides a reset, which it does not if other generators draw."""
        return not GeneratorWatch().is_drawn_from(partial(self._root.env.reset, seed=0))
