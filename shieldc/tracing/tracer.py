"""Follow a simulator's code from a snapshot, and learn from each failure how to do better."""

import dis
import gc
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import pairwise
from operator import methodcaller
from threading import RLock
from types import CodeType
from typing import Any, Literal, NoReturn, TypeVar

from shieldc import limits
from shieldc.tracing import other_threads, swaps
from shieldc.tracing.constants import Constants
from shieldc.tracing.copies import Copy
from shieldc.tracing.hiding import Absent, Hidden, Retry, Settings
from shieldc.tracing.kinds import is_written_in_python
from shieldc.tracing.loops import watching_loops
from shieldc.tracing.paths import Path
from shieldc.tracing.reaching import reach_of, wrappers_of
from shieldc.tracing.signals import (
    Dependence,
    SharedWrite,
    Stop,
    TooDeep,
    Untraceable,
    active,
    is_users,
    place_of,
)
from shieldc.tracing.snapshots import Camera, Shape, Snapshot
from shieldc.tracing.stray_draws import GeneratorWatch
from shieldc.tracing.surroundings import Surroundings, outside
from shieldc_runtime import ModelError
from shieldc_runtime.ties.libraries import own_bases

T = TypeVar("T")
Method = Literal["step", "reset"]

# After this many forks in one run, loops are looked for; after the second, they are given up.
_SUSPICIOUS_DEPTH, _MAX_DEPTH = 40, 2000
_SELDOM = 100_000  # allocations
_MAX_COPIES = 2000
# Swaps belong to the whole process, and a Dask worker may have several threads.
swapping = RLock()


class CannotFollow(ModelError):
    """The code does something that cannot be followed exactly."""


class Tracer:
    """Runs code on copies of one simulator. Its root is a list: the environment, then functions.

    Any method may raise `Retry`, after which this tracer and its snapshots are of no more use.
    """

    camera_type, copy_type = Camera, Copy

    def __init__(
        self,
        root: list[Any],
        settings: Settings,
        constants: Constants,
        ignored: frozenset[str] = frozenset(),
        skipped: Collection[int] = (),
        max_runs: int = limits.TRACED_RUNS,
    ) -> None:
        """The wrappers whose ids are `skipped` are left out of the copies."""
        env = root[0]
        other_threads.check_has_no_thread(env.unwrapped)
        wrappers = [wrapper for wrapper in wrappers_of(env) if id(wrapper) not in skipped]
        stepping = reach_of(
            env, wrappers, ["step", *_called_by(root[1:])], root[1:], constants.tables
        )
        both = reach_of(env, wrappers, {"reset", *stepping.scope.names}, root[1:], constants.tables)
        layers = [env.unwrapped, *wrappers]
        self._functions = list(both.uses)
        self._classes = {
            base for kind in (*both.classes, *map(type, layers)) for base in own_bases(kind)
        }
        for name in sorted(both.union("stored_globals") - ignored):
            raise outside(name)
        self.surroundings = Surroundings(layers, both, ignored)
        self.stored_by_reset = reach_of(env, wrappers, ["reset"], (), constants.tables).union(
            "stored"
        )
        self._is_strict = any(_may_see_through(f.__code__) for f in self._functions)
        self.settings, self.read = settings, stepping.scope.names
        unshared = settings.unshared | stepping.union("stored")
        self.camera = self.camera_type(
            replace(settings, unshared=unshared), constants, self.read, ignored
        )
        self.camera.skipped = skipped
        self._copies: dict[Shape, Copy] = {}
        self._guarded: set[type] = set()  # the classes whose instances lack the absent attributes
        self._undo: ExitStack | None = None
        self._max_runs = max_runs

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
                    self._undo, self._functions, self._classes, self.settings.has_stand_ins
                )
                classes, self._guarded = self._guarded, set()
                self._guard(classes)
                yield

    def watched(self, work: Callable[[], T]) -> T:
        """Do some tracing, which can be repeated. Refuse it if it drew from a real generator."""
        with self.swapped():
            try:
                return self._watch.during(work)
            finally:
                self.surroundings.check()

    def follow(
        self,
        snapshot: Snapshot,
        method: Method,
        run: Callable[[Copy], T],
        observe: Callable[[T], Hashable] | None,
    ) -> list[tuple[float, T]]:
        """Call `run` on a copy, once for each way that it can go. Return chances and results.

        Raises:
            Dependence: What `observe` makes of the results depends on a hidden number.
            CannotFollow: No settings will help.
        """
        copy = self._copies.get(snapshot.shape) or self._copy_of(snapshot)

        def run_once() -> T:
            glance()
            copy.load(snapshot)
            if has_loops:
                return watching_loops(partial(run, copy), partial(self._describe, copy))
            return run(copy)

        has_loops, glance = method in self.settings.has_loops, self.surroundings.glance
        path: Path[T] = self.new_path(method)
        active.has_stand_ins, active.is_strict = self.settings.has_stand_ins, self._is_strict
        active.needs_chances = self.settings.needs_chances
        try:
            return path.follow_all(run_once, observe, self._watch.audit)
        except (Retry, ModelError, MemoryError):
            raise
        except (Stop, Exception) as error:
            stop = getattr(active, "stop", None) or error
            if isinstance(stop, Dependence):
                raise stop from None
            self._learn_from(stop, snapshot, method, path)

    def new_path(self, method: Method) -> Path[Any]:
        """Return the path on which a method's runs are to fork."""
        depth = _MAX_DEPTH if method in self.settings.has_loops else _SUSPICIOUS_DEPTH
        return Path(depth, self._max_runs)

    def _learn_from(
        self, error: BaseException, snapshot: Snapshot, method: Method, path: Path[Any]
    ) -> NoReturn:
        settings, arrays = self.settings, self.camera.constants.array_names
        has_draws = path.n_draws > 0 or path.decide is not None
        if isinstance(error, SharedWrite) or (arrays and "read-only" in str(error)):
            written = error.names if isinstance(error, SharedWrite) else arrays
            raise Retry(replace(settings, unshared=settings.unshared | written))
        if isinstance(error, TooDeep) and method not in settings.has_loops and not path.decide:
            raise Retry(replace(settings, has_loops=settings.has_loops | {method}))
        has_hidden = any(type(leaf) is Hidden for leaf in snapshot.leaves)
        is_ours = isinstance(error, Untraceable)
        may_convert = (
            error.conversion if isinstance(error, Untraceable) else has_draws or has_hidden
        )
        if may_convert and not settings.has_stand_ins:
            raise Retry(replace(settings, has_stand_ins=True))
        # An error of the simulator's own may come from anything that was put in its way.
        suspects = frozenset(settings.unknown if has_hidden else settings.absent)
        if names := error.names if isinstance(error, Untraceable) else suspects:
            raise Retry(settings.revealing(names))
        if not is_ours and not has_draws:
            raise error
        frames = [
            (frame.filename, frame.lineno or 0)
            for frame in traceback.extract_tb(error.__traceback__)
        ]
        place, reason = place_of(frames[::-1]), f"with a number left unknown, it raises {error!r}"
        if isinstance(error, Untraceable):
            place, reason = error.place or place, error.reason
        raise CannotFollow(
            f"`{method}` cannot be followed{f' at {place}' if place else ''}: {reason}."
        ) from None

    def _describe(self, copy: Copy, values: list[object]) -> Snapshot:
        return self.camera.take([copy.root, *values], exactly=True)

    def _copy_of(self, snapshot: Snapshot) -> Copy:
        if len(self._copies) >= _MAX_COPIES:
            self._copies.clear()
        copy = self._copies[snapshot.shape] = self.copy_type(snapshot, self.camera)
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

    @cached_property
    def _watch(self) -> GeneratorWatch:
        return GeneratorWatch()


def _called_by(functions: list[object]) -> list[str]:
    """Name the simulator's methods that stand for some of a spec's functions."""
    return [str(f.__reduce__()[1][0]) for f in functions if isinstance(f, methodcaller)]


@cache
def _may_see_through(code: CodeType) -> bool:
    """Tell whether code could tell a lazy result from a real one: by `is True`, or by `except`."""
    if not is_users(code.co_filename):
        return False
    pairs = list(pairwise(dis.get_instructions(code)))
    return (
        any(type(first.argval) is bool and second.opname == "IS_OP" for first, second in pairs)
        or any(
            first.opname == "PUSH_EXC_INFO" and second.opname != "WITH_EXCEPT_START"
            for first, second in pairs
        )
        or any(_may_see_through(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
