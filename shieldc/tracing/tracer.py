"""Follow a simulator's code from a snapshot, and learn from each failure how to do better."""

import gc
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from threading import RLock
from typing import Literal, NoReturn, TypeVar

from shieldc import limits
from shieldc.tracing.checking import Checker, TracerFault, is_inconclusive
from shieldc.tracing.heap.constants import Constants
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.hiding import COLLECTIONS, Absent, Hidden
from shieldc.tracing.heap.kinds import is_written_in_python
from shieldc.tracing.heap.settings import Retry, Settings
from shieldc.tracing.heap.snapshots import Shape, Snapshot
from shieldc.tracing.heap.snapshotter import Snapshotter
from shieldc.tracing.heap.surroundings import outside
from shieldc.tracing.patches import swaps
from shieldc.tracing.paths.handlers import Caught, noting_errors
from shieldc.tracing.paths.loops import Describe, watching_loops
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.splitting import SplittingPath
from shieldc.tracing.paths.stops import (
    Dependence,
    SharedWrite,
    Stop,
    TooDeep,
    Untraceable,
    noted,
    place_of,
)
from shieldc.tracing.survey import Survey
from shieldc_runtime import ModelError

T = TypeVar("T")
Method = Literal["step", "reset"]

# After this many forks in one run, loops are looked for; after the second, they are given up.
_SUSPICIOUS_DEPTH, _MAX_DEPTH = 40, 2000
_SELDOM = 100_000  # allocations
_MAX_COPIES = 2000
_CLOSELY_WATCHED = 300  # runs, after each of which the globals are checked
_TELLS_AN_ORDER = (
    "it may depend on the order of a set, which another process need not share. Go through "
    "`sorted(...)` of it"
)
# Swaps belong to the whole process, and a Dask worker may have several threads.
swapping = RLock()


class CannotFollow(ModelError):
    """The code does something that cannot be followed exactly."""


class Tracer:
    """Runs code on copies of one simulator.

    Any method may raise `Retry`, after which this tracer and its snapshots are of no more use.
    """

    snapshotter_type, copy_type, is_symbolic = Snapshotter, Copy, False

    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        constants: Constants,
        max_runs: int = limits.TRACED_RUNS,
    ) -> None:
        if place := survey.plain_sets.place_that_tells(merges_loops="step" in settings.has_loops):
            raise cannot_follow("step", place, _TELLS_AN_ORDER)
        self.survey, self.read = survey, survey.step.scope.names
        self.settings = settings = replace(
            settings,
            lists_attributes=survey.step.scope.unread is not None,
            orders_attributes=bool(survey.both.union("listed")),
        )
        self.snapshotter = self.snapshotter_type(
            settings.unsharing(survey.edited), constants, self.read, survey.ignored
        )
        self.snapshotter.skipped = survey.skipped
        self.snapshotter.outside = survey.surroundings.objects
        self._rules = survey.rules._replace(
            has_stand_ins=settings.has_stand_ins, needs_chances=settings.needs_chances
        )
        self._copies: dict[Shape, Copy] = {}
        self._guarded: set[type] = set()  # the classes whose instances lack the absent attributes
        self._undo: ExitStack | None = None
        self._checker, self._max_runs, self.n_runs = Checker(), max_runs, 0
        self._last_method: Method = "reset"

    @contextmanager
    def swapped(self) -> Iterator[None]:
        """Have the forking generators in place, which `follow` needs."""
        with swapping:
            if self._undo is not None:
                yield
                return
            with ExitStack() as self._undo:
                self._undo.callback(setattr, self, "_undo", None)
                # Snapshots are many and form no cycles, so most garbage collections are wasted.
                self._undo.callback(gc.set_threshold, *gc.get_threshold())
                gc.set_threshold(_SELDOM)
                swaps.install(
                    self._undo,
                    self.survey.functions,
                    self.survey.classes,
                    with_stand_ins=self.settings.has_stand_ins,
                    is_symbolic=self.is_symbolic,
                )
                classes, self._guarded = self._guarded, set()
                self._guard(classes)
                yield

    def watched(self, work: Callable[[], T]) -> T:
        """Do some tracing, which can be repeated. Refuse it if it drew from a real generator."""
        with self.swapped():
            try:
                return self.survey.generators.during(work)
            finally:
                self.check_shared(thoroughly=False)

    def check_shared(self, *, thoroughly: bool = True) -> None:
        """Raise if a run has changed what copies share. Large values are read only `thoroughly`."""
        self.survey.surroundings.check(thoroughly=thoroughly)
        constants = self.snapshotter.constants
        if (space := constants.edited_space()) is not None:
            raise ModelError(
                f"the simulator changes the space `{space}`, which its copies would share. Keep "
                "what changes in an attribute of its own."
            )
        if (thoroughly or self.survey.may_edit_shared) and (names := constants.edited()):
            if names <= self.snapshotter.settings.unshared:
                raise outside(min(names))
            raise Retry(self.settings.unsharing(names))

    def check_if_due(self) -> None:
        """Count a run, and check after each of the first, since a later one may undo its work."""
        self.n_runs += 1
        if self.n_runs < _CLOSELY_WATCHED:
            self.check_shared(thoroughly=False)

    def follow(
        self,
        snapshot: Snapshot,
        method: Method,
        run: Callable[[Copy], T],
        observe: Callable[[T], Hashable] | None = None,
        rerun: Callable[[Copy], Hashable] | None = None,
    ) -> list[tuple[float, T]]:
        """Call `run` on a copy, once for each way that it can go. Return chances and results.

        `rerun` gives what `observe` makes of a result, and notes nothing. It checks the tracer.

        Raises:
            Dependence: What `observe` makes of the results depends on a hidden number.
            CannotFollow: No settings will help.
        """
        has_loops, has_handlers = method in self.settings.has_loops, self._rules.has_handlers
        path = SplittingPath(
            self._rules, _MAX_DEPTH if has_loops else _SUSPICIOUS_DEPTH, self._max_runs
        )

        def checked(copy: Copy) -> T:
            caught: list[Caught] = []
            result = noting_errors(partial(run, copy), caught) if has_handlers else run(copy)
            is_due = rerun and self._checker.is_due((len(path.draws), *path.trail), caught)
            if is_due and rerun and observe and (path.draws or path.trail or caught):
                self._check(path, snapshot, method, rerun, observe(result), caught)
            return result

        return self._follow(path, snapshot, method, checked, observe)

    def _follow(
        self,
        path: Path,
        snapshot: Snapshot,
        method: Method,
        run: Callable[[Copy], T],
        observe: Callable[[T], Hashable] | None,
    ) -> list[tuple[float, T]]:
        if method != self._last_method:  # A reset may undo what steps have done to a global.
            self._last_method = method
            self.check_shared()
        copy = self._copies.get(snapshot.shape) or self._copy_of(snapshot)
        has_loops = method in self.settings.has_loops

        def run_once() -> T:
            self.check_if_due()
            copy.load(snapshot)
            if has_loops:
                return watching_loops(path, partial(run, copy), partial(self._describer, copy))
            return run(copy)

        try:
            return path.follow_all(run_once, observe, self.survey.generators.audit)
        except (Retry, ModelError, MemoryError):
            raise
        except (Stop, Exception) as error:
            stop = noted.stop or error
            if isinstance(stop, Dependence):
                raise stop from None
            self.check_shared()
            self._learn_from(stop, snapshot, method, path)

    def _noting_errors(self, run: Callable[[], T], caught: list[Caught]) -> T:
        return noting_errors(run, caught) if self._rules.has_handlers else run()

    def _check(
        self,
        path: SplittingPath,
        snapshot: Snapshot,
        method: Method,
        rerun: Callable[[Copy], Hashable],
        expected: Hashable,
        caught: list[Caught],
    ) -> None:
        has_logs = any(
            type(leaf) is Hidden and leaf.kind in COLLECTIONS for leaf in snapshot.leaves
        )
        if has_logs or not path.has_witness:
            self._checker.cannot_rerun(caught)
        if noted.stop is not None or not path.has_witness:
            return
        real, error = self._checker.rerun(
            path, path.witness, lambda: rerun(self.copy_type(snapshot, self.snapshotter)), caught
        )
        if not is_inconclusive(error) and (error or real != expected):
            raise TracerFault(method, f"real numbers give {error or real!r}, and not {expected!r}")

    def _learn_from(
        self, error: BaseException, snapshot: Snapshot, method: Method, path: Path
    ) -> NoReturn:
        settings, arrays = self.settings, self.snapshotter.constants.array_names
        has_draws = bool(path.draws) or path.is_symbolic
        if isinstance(error, SharedWrite) or (arrays and "read-only" in str(error)):
            raise Retry(
                settings.unsharing(error.names if isinstance(error, SharedWrite) else arrays)
            )
        if isinstance(error, TooDeep) and method not in settings.has_loops and not path.is_symbolic:
            raise Retry(replace(settings, has_loops=settings.has_loops | {method}))
        has_hidden = any(type(leaf) is Hidden for leaf in snapshot.leaves)
        stop = error if isinstance(error, Untraceable) else None
        may_convert = stop.conversion if stop else has_draws or has_hidden
        if may_convert and not settings.has_stand_ins:
            raise Retry(replace(settings, has_stand_ins=True))
        # An error of the simulator's own may come from anything that was put in its way.
        suspects = frozenset(settings.unknown if has_hidden else settings.absent)
        names = stop.names if stop and not stop.blames_hidden else suspects
        if names and (revealing := settings.revealing(names)) != settings:
            raise Retry(revealing)
        if not stop and not has_draws:
            raise error
        frames = [(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)]
        place, reason = place_of(frames[::-1]), f"with a number left unknown, it raises {error!r}"
        if stop:
            place, reason = stop.place or place, stop.reason
        raise cannot_follow(method, place, reason) from None

    def _describer(self, copy: Copy, first: list[object]) -> Describe:
        describe = self.snapshotter.describer([copy.root, *first])
        return lambda values: describe([copy.root, *values])

    def _copy_of(self, snapshot: Snapshot) -> Copy:
        if len(self._copies) >= _MAX_COPIES:
            self._copies.clear()
        copy = self._copies[snapshot.shape] = self.copy_type(snapshot, self.snapshotter)
        self._guard(copy.classes)
        return copy

    def _guard(self, classes: set[type]) -> None:
        assert self._undo is not None
        for kind in classes - self._guarded:
            for name in sorted(self.settings.absent):
                found = next(
                    (vars(base)[name] for base in kind.__mro__ if name in vars(base)), self
                )
                if found is self and is_written_in_python(kind):
                    swaps.swap(self._undo, kind, name, Absent(name))
                elif type(found) is not Absent and kind.__name__ != "cell":
                    raise Retry(self.settings.revealing(frozenset([name])))
        self._guarded |= classes


def cannot_follow(method: str, place: str, reason: str) -> CannotFollow:
    """Return the refusal of some code, with its file and line if those are known."""
    return CannotFollow(
        f"`{method}` cannot be followed{f' at {place}' if place else ''}: {reason}."
    )
