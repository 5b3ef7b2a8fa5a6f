"""Choose how to explore: a small model is replayed, and a larger one runs as a traced program."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import NamedTuple

from shieldc.sources.explore.compiled import CompiledSearch, GivenUp
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.found import Found, Standing
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.search import ExpandAll, Search
from shieldc.sources.explore.starts import Starts
from shieldc.tracing import Snapshot, StepTracer

# Replay goes first. It finds most hidden state, and is the fast route's oracle for what it covers.
FIRST_RUNS = 1000
_COMPARED_STARTS = 30
_EPISODES = 4  # one after another, in which new starts may keep turning up


class Routes(NamedTuple):
    """The two ways to finish a search whose starts have been queued."""

    search: Search
    expander: Expander
    starts: Starts
    first: Snapshot  # of the real simulator, after a reset

    def explore(
        self, growth: Growth, workers: Callable[[], AbstractContextManager[ExpandAll]]
    ) -> tuple[Found, dict[str, object]]:
        """Return all that is in reach, and notes on the route. `growth` is the fast one's."""
        notes: dict[str, object] = {"route": "replay"}
        with self.expander.tracer.swapped():
            is_small = self.search.run_briefly(self.expander.expand_here, FIRST_RUNS)
        if not is_small:
            try:
                return self._compiled(growth), {"route": "program"}
            except GivenUp as given_up:
                notes["obstacle"], suspects = given_up.reason, given_up.suspects
            self.search.judge(suspects)
        with workers() as expand_all:
            return self._replayed(partial(self.search.run, expand_all)), notes

    def _replayed(self, search_on: Callable[[], None]) -> Found:
        search_on()
        for start in self.starts.further_among(self.search.is_live):
            self.search.add_variant(*start)
        search_on()
        self.starts.follow_later_resets(self.first, search_on)
        return self.search.found()

    def _compiled(self, growth: Growth) -> Found:
        replayed, starts, tracer = self.search, self.starts, self._step_tracer()
        search = CompiledSearch(replayed, self.expander, tracer, growth)
        with tracer.swapped():
            search.add(replayed.starting(), are_starts=True)
            search.run()
            further = starts.further_among(search.is_live)
            search.add([Standing(v.key, ls, v.snapshot) for v, ls in further], are_starts=False)
            search.run()
        for _ in range(_EPISODES):
            if not (starts.carry_over and (kept := starts.carry_over.names_among(search.changed))):
                return search.found()
            with tracer.swapped():
                if (later := search.later_starts(starts.runs)) is None:
                    break
                if not later:
                    return search.found()
                search.add(later, are_starts=True)
                search.run()
        raise GivenUp(f"`reset` reads or keeps `{min(kept)}`")

    def _step_tracer(self) -> StepTracer:
        expander, signals = self.expander, self.expander.reader.signals
        if expander.tracer.snapshotter.ignored:
            raise GivenUp("the spec has `explore.ignore`")
        if "step" in expander.tracer.settings.has_loops:
            raise GivenUp("`step` draws until it is satisfied")
        first, *others = (snapshot for _, snapshot in self.search.after_resets)
        some = islice(reversed(others), 0, None, max(len(others) // _COMPARED_STARTS, 1))
        tracer = StepTracer(
            expander.tracer,
            self.search.changed.union(*map(first.differences, some)),
            reads_observation=expander.reads_observation,
            info_keys=signals.info if signals else (),
        )
        if tracer.objection:
            raise GivenUp(tracer.objection)
        return tracer
