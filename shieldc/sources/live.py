"""Work out the exact outcomes of a step from wherever the real simulator stands, for the probe."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from shieldc.simulator.environment import Environment
from shieldc.simulator.reading import root_of
from shieldc.sources.source import Outcome
from shieldc.tracing import Constants, Copy, Retry, Root, Settings, Stop, Survey, Tracer
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.tables import table_attributes

_MAX_FAILURES, _MAX_RETRIES = 3, 20


# From a copy's root and what its step returned.
OutcomeReader = Callable[[Root, Step], Outcome]


class LiveTracer(ExitStack):
    """Traces copies of the real simulator for as long as that works. Use it in a `with` block."""

    def __init__(
        self, environment: Environment, read: OutcomeReader, idle: set[int], runs: int
    ) -> None:
        """`runs` is about how many steps of copies it may take. They lack `idle` wrappers."""
        super().__init__()
        self._root, self._read, self._runs_left = root_of(environment), read, runs
        self._sent = environment.sent
        self._idle = idle
        self._tables = table_attributes(environment.env.unwrapped)
        self._settings, self._failures = Settings(needs_chances=True), 0
        self._tracer: Tracer | None = None

    def outcomes(self, actions: list[int]) -> list[list[tuple[float, Outcome]]] | None:
        """Return each action's outcomes with their probabilities, or None if tracing fails."""
        if self._failures >= _MAX_FAILURES or self._runs_left <= 0:
            return None
        for _ in range(_MAX_RETRIES):
            try:
                tracer = self._tracer or self._new_tracer()
                found = tracer.watched(lambda: list(self._follow(tracer, actions)))  # noqa: B023
                self._runs_left -= sum(map(len, found))
                return found
            except Retry as retry:
                self._settings = retry.settings
                self.forget()
            except (Exception, Stop):  # The probe's own steps will still be compared.
                break
        self._failures += 1
        return None

    def forget(self) -> None:
        """Drop the copies of large values, which the real simulator may have edited since."""
        self.close()
        self._tracer = None

    def _new_tracer(self) -> Tracer:
        constants = Constants(self._tables, trusts_originals=True)
        survey = Survey(self._root, self._tables, skipped=self._idle)
        self._tracer = Tracer(survey, self._settings, constants, self._runs_left)
        self.enter_context(self._tracer.swapped())
        return self._tracer

    def _follow(self, tracer: Tracer, actions: list[int]) -> Iterator[list[tuple[float, Outcome]]]:
        def run(action: int, copy: Copy) -> Outcome:
            return self._read(copy.root, copy.root.env.step(self._sent(action)))

        snapshot = tracer.snapshotter.take(self._root)
        for action in actions:
            yield tracer.follow(snapshot, "step", partial(run, action))
