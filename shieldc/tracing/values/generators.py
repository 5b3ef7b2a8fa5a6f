"""Random generators that fork, or give a traced number, where real ones would draw.

Each method takes the arguments of the real one, and gives what that gives: the same distribution,
in the same type. Any other method of the real class is refused, so nothing is ever sampled.
"""

import math
import random
from collections.abc import Callable, MutableSequence, Sequence
from functools import partial
from typing import NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from shieldc import limits
from shieldc.program import Input, distributions
from shieldc.program.distributions import Distribution
from shieldc.program.primitives import Number
from shieldc.tracing.paths.path import too_many
from shieldc.tracing.paths.run import Options, context, current, running
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.values.arrays import (
    ArrayLike,
    from_items,
    objects_of,
    packed,
    settled,
)
from shieldc.tracing.values.numbers import cast, traced
from shieldc.tracing.values.supports import SUPPORTS
from shieldc_runtime.ties.libraries import real

T = TypeVar("T")
Size = int | Sequence[int] | None

# A finite draw with more values stays a traced number, as it is seldom needed in full.
_AT_ONCE = 1024
_SCALARS = frozenset({int, float, str, bool})
EXAMPLE_BITS = np.random.PCG64(0), np.random.PCG64(1)
_REAL, _REAL_LEGACY = np.random.Generator(EXAMPLE_BITS[0]), np.random.RandomState(EXAMPLE_BITS[1])


def _drawn(distribution: Distribution, kind: type) -> Number:
    return traced(current().draw(distribution, kind))


def _finite(distribution: Distribution, kind: type) -> Number:
    numbers = range(distribution.first, distribution.last + 1)
    if numbers[_AT_ONCE:]:
        return _drawn(distribution, kind)
    return _chosen(
        lambda: _weighted({kind(n): max(distribution.mass(n, n), 1e-300) for n in numbers})
    )


def _chosen(options: Callable[[], Options[Number]]) -> Number:
    found = current().choose_number(options)
    return traced(found) if type(found) is Input else found


def _weighted(masses: dict[T, float]) -> Options[T]:
    total = math.fsum(masses.values())
    return [(mass / total, value) for value, mass in masses.items()]


def _example(method: Callable[..., T], *arguments: object, **options: object) -> T:
    """Draw once for real, which checks the arguments and shows the type and shape to return."""
    return current().choose(lambda: [(1.0, method(*arguments, **options))])


def _each(
    draw: Callable[..., Number], kind: type, size: Size, *parameters: ArrayLike, plain: type
) -> ArrayLike:
    """Call `draw(type, *parameters)` for each element. A lone number has the `plain` type."""
    if size is None and not any(isinstance(p, list | tuple | np.ndarray) for p in parameters):
        return draw(plain, *parameters)
    arrays = [objects_of(each) for each in parameters]
    shapes = [each.shape for each in arrays]
    shape = np.broadcast_shapes(*shapes) if size is None else np.empty(settled(size), bool).shape
    columns = [np.broadcast_to(each, shape).flat for each in arrays]
    rows = zip(range(math.prod(shape)), *columns, strict=False)
    if not shape and size is None:
        return draw(plain, *next(rows)[1:])
    return packed(from_items([cast(kind, draw(kind, *row)) for _, *row in rows], shape), kind)


def _positions(
    values: ArrayLike, chances: ArrayLike, left: list[int] | None = None
) -> Options[int]:
    """List the positions in `values`, or in `left`, with their chances. Equal values are one."""
    weights = np.ones(len(values)) if chances is None else np.asarray(chances, float)
    positions = np.flatnonzero(weights).tolist() if left is None else left
    if len(positions) > limits.TRACED_RUNS:
        raise too_many()
    firsts: dict[object, int] = {}
    merged: dict[int, float] = {}
    for position in positions:
        value, weight = values[position], float(weights[position])
        is_plain = type(value) in (int, str, float) or issubclass(type(value), np.generic)
        # Without replacement, what is left must not depend on which equal value was taken.
        same = (type(value), value, left and weight) if is_plain else position
        first = firsts.setdefault(same, position)
        merged[first] = merged.get(first, 0.0) + weight
    return _weighted(merged)


def _pick(values: ArrayLike, chances: ArrayLike, left: list[int] | None = None) -> int:
    return current().choose(partial(_positions, values, chances, left))


def _arrangement(values: ArrayLike, count: int, chances: ArrayLike = None) -> list[int]:
    """Fork over the ways to take `count` positions, one after another, without replacement."""
    weights = np.ones(len(values)) if chances is None else np.asarray(chances, float)
    left, taken = np.flatnonzero(weights).tolist(), []
    if math.perm(len(left), count) > limits.TRACED_RUNS:
        with running(None):  # A traced number is then shown without being settled.
            if len(set(map(repr, values))) == len(values):
                raise too_many()
    for _ in range(count):
        taken.append(_pick(values, weights, left))
        left.remove(taken[-1])
    return taken


def note_fixed_seed() -> None:
    """Refuse a run that seeds a generator, if probabilities count. Its outcomes are all covered."""
    if context.run is not None and context.run.rules.needs_chances:
        raise Untraceable(
            "it gives a generator a seed of its own, so its draws have no probabilities that a "
            "`risk` could rest on. Draw from `self.np_random`"
        )


def _refuse(name: str, *arguments: object, **options: object) -> NoReturn:
    raise Untraceable(f"it draws with `{name}`, which shieldc cannot follow")


def _refuse_options(name: str, options: dict[str, object]) -> None:
    if given := [f"{key}=" for key, value in options.items() if value is not None]:
        _refuse(f"{name}({', '.join(given)})")


def _within_support(
    method: Callable[..., ArrayLike], *arguments: object, **options: object
) -> ArrayLike:
    """Draw from a distribution of which only the range is known."""
    arguments, options = settled(arguments), settled(options)
    _refuse_options(method.__name__, {"out": options.get("out")})
    example = _example(method, *arguments, **options)
    anywhere = distributions.anything(False, *SUPPORTS[method.__name__](*arguments, **options))
    kind = np.asarray(example).dtype.type
    size = example.shape if isinstance(example, np.ndarray) else None
    return _each(partial(_drawn, anywhere), kind, size, plain=float)


def _scale(number: Number) -> Number:
    """Return the scale of a distribution as a double, or raise as NumPy does."""
    if (scale := cast(float, number)) < 0:
        raise ValueError("scale < 0")
    return scale


class _NumpyDraws:
    """The methods that `Generator` and `RandomState` have in common."""

    _real: np.random.Generator | np.random.RandomState

    def random(
        self, size: Size = None, dtype: DTypeLike = np.float64, out: None = None
    ) -> ArrayLike:
        if dtype is not np.float64 or out is not None:
            _refuse_options("random", {"out": out, "dtype": np.dtype(dtype) != float or None})
        if size is None:
            return _drawn(distributions.UNIFORM, float)
        return _each(partial(_drawn, distributions.UNIFORM), np.float64, size, plain=float)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> ArrayLike:
        def draw(kind: type, low: Number, high: Number) -> Number:
            width = cast(float, high) - cast(float, low)
            if self._real is _REAL and type(width) is float and width < 0:
                raise ValueError("high - low < 0")
            return cast(float, low) + width * _drawn(distributions.UNIFORM, kind)

        return _each(draw, np.float64, size, low, high, plain=float)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> ArrayLike:
        def draw(kind: type, loc: Number, scale: Number) -> Number:
            return cast(float, loc) + _scale(scale) * _drawn(distributions.NORMAL, kind)

        return _each(draw, np.float64, size, loc, scale, plain=float)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = np.float64, out: None = None
    ) -> ArrayLike:
        _refuse_options("standard_normal", {"out": out})
        kind = np.dtype(dtype).type

        def draw(wanted: type) -> Number:
            return cast(wanted, cast(kind, _drawn(distributions.NORMAL, float)))

        return _each(draw, kind, size, plain=float)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> ArrayLike:
        def draw(kind: type, scale: Number) -> Number:
            return _scale(scale) * _drawn(distributions.EXPONENTIAL, kind)

        return _each(draw, np.float64, size, scale, plain=float)

    def standard_exponential(self, size: Size = None, *others: None, **options: None) -> ArrayLike:
        _refuse_options("standard_exponential", {"dtype": others or None, **options})
        return self.exponential(size=size)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> ArrayLike:
        def draw(kind: type, mean: float) -> Number:
            return _drawn(distributions.poisson(float(mean)), kind)

        _example(self._real.poisson, lam := settled(lam))
        return _each(draw, np.int64, size, lam, plain=int)

    def geometric(self, p: ArrayLike, size: Size = None) -> ArrayLike:
        def draw(kind: type, chance: float) -> Number:
            return _drawn(distributions.geometric(float(chance)), kind)

        _example(self._real.geometric, p := settled(p))
        return _each(draw, np.int64, size, p, plain=int)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> ArrayLike:
        def draw(kind: type, trials: int, chance: float) -> Number:
            return _finite(distributions.binomial(int(trials), float(chance)), kind)

        _example(self._real.binomial, n := settled(n), p := settled(p))
        return _each(draw, np.int64, size, n, p, plain=int)

    def multinomial(self, n: int, pvals: ArrayLike, size: Size = None) -> ArrayLike:
        _example(self._real.multinomial, n := settled(n), pvals := settled(pvals))
        if size is not None or np.ndim(pvals) > 1 or np.ndim(n):
            _refuse("multinomial(size=)")
        # As in NumPy, the last category gets whatever the others leave.
        counts, left = list[int](), 1.0
        for chance in np.asarray(pvals, float)[:-1].tolist():
            share = min(chance / left, 1.0) if left > 0 else 1.0
            counts.append(int(self.binomial(n - sum(counts), share)))
            left -= chance
        return np.array([*counts, n - sum(counts)])

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> ArrayLike:
        a, p, size = settled(a), settled(p), settled(size)
        is_count = np.ndim(a) == 0 if type(a) not in (list, tuple) else False
        if axis or not shuffle:
            _refuse("choice(axis=, shuffle=)")
        if size is None and type(a) in (list, tuple) and a and _SCALARS.issuperset(map(type, a)):
            return _chosen(partial(self._scalars, a, p))  # the usual case, made quick
        example = _example(self._real.choice, a, size, replace, p)
        values: ArrayLike = range(a) if is_count else np.asarray(a)
        if size is None and is_count and p is None:
            return _finite(Distribution(0, int(a) - 1), type(example))
        if size is None:
            at = _pick(values, p)
            return type(example)(at) if is_count else values.take(at, axis=0)
        shape = np.empty(size, bool).shape
        count = math.prod(shape)
        taken = (
            [_pick(values, p) for _ in range(count)] if replace else _arrangement(values, count, p)
        )
        return np.asarray(values)[np.array(taken, int).reshape(shape)]

    def _scalars(self, items: Sequence[object], chances: ArrayLike) -> Options[object]:
        self._real.choice(values := np.asarray(items), p=chances)  # It checks the arguments.
        return [(chance, values[at]) for chance, at in _positions(values, chances)]

    def permutation(self, x: ArrayLike, axis: int = 0) -> ArrayLike:
        _refuse_options("permutation", {"axis": axis or None})
        values = (
            np.arange(settled(x)) if isinstance(x, int | np.integer) else np.asarray(settled(x))
        )
        return values[np.array(_arrangement(values, len(values)), int)]

    def shuffle(self, x: ArrayLike, axis: int = 0) -> None:
        _refuse_options("shuffle", {"axis": axis or None})
        _shuffle(x)

    def _integers(
        self, low: ArrayLike, high: ArrayLike, size: Size, dtype: DTypeLike, extra: int
    ) -> ArrayLike:
        kind = np.dtype(dtype).type

        def draw(wanted: type, low: int, high: int) -> Number:
            if int(high) + extra <= int(low):
                raise ValueError("low >= high")
            return _finite(Distribution(int(low), int(high) + extra - 1), wanted)

        low, high = settled((0, low) if high is None else (low, high))
        if kind is not np.int64:  # It raises for a range that the type does not have.
            _example(_REAL.integers, low, high, dtype=kind, endpoint=bool(extra))
        plain = next((own for own in (int, bool) if real(dtype) is own), kind)
        return _each(draw, kind, size, low, high, plain=plain)


def _shuffle(items: MutableSequence[object]) -> None:
    order = _arrangement(items, len(items))
    shuffled = items[order] if isinstance(items, np.ndarray) else [items[at] for at in order]
    for position, item in enumerate(shuffled):
        items[position] = item


class ForkingGenerator(_NumpyDraws, np.random.Generator):  # type: ignore[misc]
    """Stands in for NumPy's `Generator`."""

    _real = _REAL

    def integers(  # type: ignore[override]
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> ArrayLike:
        """Fork over a range of integers."""
        return self._integers(low, high, size, dtype, endpoint)

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        """Return more generators that fork."""
        return [self] * n_children

    @property
    def bit_generator(self) -> NoReturn:
        """Refuse, as raw bits cannot be followed."""
        _refuse("bit_generator")

    def __deepcopy__(self, memo: object) -> NoReturn:
        _refuse("copy.deepcopy(generator)")  # The copy would repeat the original's draws.


class ForkingRandomState(_NumpyDraws, np.random.RandomState):  # type: ignore[misc]
    """Stands in for NumPy's `RandomState`, and for the functions of `np.random`."""

    _real = _REAL_LEGACY
    random_sample = sample = ranf = _NumpyDraws.random  # type: ignore[assignment]

    def randint(  # type: ignore[override]
        self, low: ArrayLike, high: ArrayLike = None, size: Size = None, dtype: DTypeLike = int
    ) -> ArrayLike:
        """Fork over a range of integers."""
        return self._integers(low, high, size, dtype, 0)

    def rand(self, *shape: int) -> ArrayLike:
        """Return traced numbers from 0 to 1."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> ArrayLike:
        """Return traced normal numbers."""
        return self.standard_normal(shape or None)

    def seed(self, seed: object = None) -> None:
        """Keep forking, since every draw is followed anyway."""
        if seed is not None:
            note_fixed_seed()


class ForkingRandom(random.Random):
    """Stands in for Python's `Random`, whose other methods are built on these."""

    def random(self) -> Number:
        """Return a traced number from 0 to 1."""
        return _drawn(distributions.UNIFORM, float)

    def getrandbits(self, k: int, /) -> Number:
        """Fork over the numbers of `k` bits."""
        return self._randbelow(1 << k)

    def _randbelow(self, n: int) -> Number:
        return _finite(Distribution(0, n - 1), int)

    def shuffle(self, x: MutableSequence[object]) -> None:
        """Fork over the orders of `x`."""
        _shuffle(x)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Number:
        """Return a traced normal number."""
        return mu + _drawn(distributions.NORMAL, float) * sigma

    normalvariate = gauss

    def expovariate(self, lambd: float = 1.0) -> Number:
        """Return a traced exponential number."""
        return _drawn(distributions.EXPONENTIAL, float) / lambd

    def seed(self, a: object = None, version: int = 2) -> None:
        """Keep forking, since every draw is followed anyway."""
        if a is not None:
            note_fixed_seed()

    def setstate(self, state: object) -> None:
        """Refuse in a run, since the draws that follow would repeat earlier ones."""
        if context.run is not None:
            _refuse("setstate")


def _close_off(kind: type, generator: object) -> None:
    """Leave no method of the real class, which would sample."""
    for name in dir(generator):
        is_inherited = getattr(kind, name, None) is getattr(type(generator), name, None)
        if not name.startswith("_") and is_inherited:
            method = partial(_refuse, name)
            if name in SUPPORTS:
                method = partial(_within_support, getattr(generator, name))
            setattr(kind, name, staticmethod(method))


_close_off(ForkingGenerator, _REAL)
_close_off(ForkingRandomState, _REAL_LEGACY)
FORKING: dict[type, object] = {
    np.random.Generator: ForkingGenerator(np.random.PCG64(0)),
    np.random.RandomState: ForkingRandomState(0),
    random.Random: ForkingRandom(),
}
_BY_TYPE = {
    **FORKING,
    **{type(forking): forking for forking in FORKING.values()},
    random.SystemRandom: FORKING[random.Random],
}


def stand_in_for(value: object) -> object:
    """Return the forking generator of the same kind as a real one, or None for other values."""
    return _BY_TYPE.get(type(value))  # A subclass may draw in its own way.
