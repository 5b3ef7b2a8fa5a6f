"""Random generators that fork where real ones would draw."""

import math
import random
from collections.abc import Callable, MutableSequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from shieldc import limits
from shieldc.tracing import domains
from shieldc.tracing.arrays import packed
from shieldc.tracing.domains import Domain
from shieldc.tracing.expressions import variable
from shieldc.tracing.paths import Options, current, too_many
from shieldc.tracing.signals import Untraceable, active
from shieldc.tracing.unknown import Unknown, settled

# A finite draw with more values stays an unknown number, as it is seldom needed in full.
_AT_ONCE = 1024
# These are followed only as far as they decide nothing, as in noise on a reward.
_UNSPLIT = (
    "beta chisquare dirichlet f gamma gumbel laplace logistic lognormal multivariate_normal "
    "noncentral_chisquare noncentral_f pareto power rayleigh standard_cauchy standard_gamma "
    "standard_t triangular vonmises wald weibull"
)
_SCALARS = frozenset({int, float, str, bool})
EXAMPLE_BITS = np.random.PCG64(0), np.random.PCG64(1)
_REAL, _REAL_LEGACY = np.random.Generator(EXAMPLE_BITS[0]), np.random.RandomState(EXAMPLE_BITS[1])


def _unknown(domain: Domain, kind: type) -> Any:
    path = current()
    path.n_draws += 1
    return Unknown(variable(path.n_draws, domain, kind))


def _finite(domain: Domain, kind: type) -> Any:
    count = domain.last - domain.first + 1
    if count > _AT_ONCE:
        return _unknown(domain, kind)

    def options() -> Options[Any]:
        return _weighted(
            {kind(i): max(domain.mass(i, i), 1e-300) for i in range(domain.first, domain.last + 1)}
        )

    return current().fork(options)


def _weighted(masses: dict[Any, float]) -> Options[Any]:
    total = math.fsum(masses.values())
    return [(mass / total, value) for value, mass in masses.items()]


def _example(real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Draw once for real, which checks the arguments and shows the type and shape to return."""
    return current().fork(lambda: [(1.0, real(*arguments, **options))])


def _each(
    draw: Callable[..., Any], kind: type, size: Any, *parameters: Any, plain: type | None = None
) -> Any:
    """Call `draw(type, *parameters)` for each element. A lone number may be of a `plain` type."""
    if size is None and not any(isinstance(p, list | tuple | np.ndarray) for p in parameters):
        return draw(plain or kind, *parameters)
    arrays = [np.asarray(p) for p in parameters]
    shape = (
        np.broadcast_shapes(*(a.shape for a in arrays))
        if size is None
        else np.empty(size, bool).shape
    )
    rows = zip(
        range(math.prod(shape)), *(np.broadcast_to(a, shape).flat for a in arrays), strict=False
    )
    items = [draw(kind, *row[1:]) for row in rows]
    if any(type(item) is Unknown for item in items):
        return packed(items, shape)[()]
    return np.array(items, kind).reshape(shape)


def _positions(values: Any, chances: Any, left: list[int] | None = None) -> Options[int]:
    """List the positions in `values`, or in `left`, with their chances. Equal values are one."""
    weights = np.ones(len(values)) if chances is None else np.asarray(chances, float)
    positions = np.flatnonzero(weights).tolist() if left is None else left
    if len(positions) > limits.TRACED_RUNS:
        raise too_many()
    firsts: dict[Any, int] = {}
    merged: dict[int, float] = {}
    for position in positions:
        value, weight = values[position], float(weights[position])
        is_plain = type(value) in (int, str, float) or isinstance(value, np.generic)
        # Without replacement, what is left must not depend on which equal value was taken.
        same = (type(value), value, left and weight) if is_plain else position
        first = firsts.setdefault(same, position)
        merged[first] = merged.get(first, 0.0) + weight
    return _weighted(merged)


def _pick(values: Any, chances: Any, left: list[int] | None = None) -> int:
    position: int = current().fork(partial(_positions, values, chances, left))
    return position


def _arrangement(values: Any, count: int, chances: Any = None) -> list[int]:
    """Fork over the ways to take `count` positions, one after another, without replacement."""
    weights = np.ones(len(values)) if chances is None else np.asarray(chances, float)
    left, taken = np.flatnonzero(weights).tolist(), []
    if (
        len(set(map(repr, values))) == len(values)
        and math.perm(len(left), count) > limits.TRACED_RUNS
    ):
        raise too_many()
    for _ in range(count):
        taken.append(_pick(values, weights, left))
        left.remove(taken[-1])
    return taken


def note_fixed_seed() -> None:
    """Refuse a run that seeds a generator, if probabilities count. Its outcomes are all covered."""
    if getattr(active, "path", None) and active.needs_chances:
        raise Untraceable(
            "it gives a generator a seed of its own, so its draws have no probabilities that a "
            "`risk` could rest on. Draw from `self.np_random`"
        )


def _refuse(name: str, *arguments: object, **options: object) -> NoReturn:
    raise Untraceable(f"it draws with `{name}`, which shieldc cannot follow")


def _unsplit(real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    example = _example(real, *settled(arguments), **settled(options))
    size = np.shape(example) or None
    return _each(partial(_unknown, domains.anything(False)), np.float64, size, plain=float)


class _NumpyDraws:
    """The methods that `Generator` and `RandomState` have in common."""

    _real: Any

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        if dtype not in (np.float64, float):
            _refuse("random(dtype=float32)")
        if size is None:
            return _unknown(domains.UNIFORM, float)
        return _each(partial(_unknown, domains.UNIFORM), np.float64, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        def draw(kind: type, low: Any, high: Any) -> Any:
            low, high = _double(low), _double(high)
            return low + (high - low) * _unknown(domains.UNIFORM, kind)

        return _each(draw, np.float64, size, low, high, plain=float)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        def draw(kind: type, loc: Any, scale: Any) -> Any:
            return _double(loc) + _double(scale) * _unknown(domains.NORMAL, kind)

        return _each(draw, np.float64, size, loc, scale, plain=float)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        kind = np.dtype(dtype).type
        return _each(partial(_unknown, domains.NORMAL), kind, size, plain=float)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        def draw(kind: type, scale: Any) -> Any:
            return _double(scale) * _unknown(domains.EXPONENTIAL, kind)

        return _each(draw, np.float64, size, scale, plain=float)

    def standard_exponential(self, size: Any = None) -> Any:
        return self.exponential(size=size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        _example(self._real.poisson, lam := settled(lam))
        return _each(
            lambda kind, mean: _unknown(domains.poisson(float(mean)), kind),
            np.int64,
            size,
            lam,
            plain=int,
        )

    def geometric(self, p: Any, size: Any = None) -> Any:
        _example(self._real.geometric, p := settled(p))
        return _each(
            lambda kind, each: _unknown(domains.geometric(float(each)), kind),
            np.int64,
            size,
            p,
            plain=int,
        )

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(kind: type, trials: int, chance: float) -> Any:
            return _finite(domains.binomial(int(trials), float(chance)), kind)

        _example(self._real.binomial, n := settled(n), p := settled(p))
        return _each(draw, np.int64, size, n, p, plain=int)

    def multinomial(self, n: int, pvals: Any, size: Any = None) -> Any:
        _example(self._real.multinomial, n := settled(n), pvals := settled(pvals))
        if size is not None or np.ndim(pvals) > 1:
            _refuse("multinomial(size=)")
        counts, rest = list[int](), np.cumsum(np.asarray(pvals, float)[::-1])[::-1]
        for chance, left in zip(pvals, rest, strict=True):
            counts.append(int(self.binomial(n - sum(counts), chance / left if left else 0)))
        return np.array(counts)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, **options: Any
    ) -> Any:
        a, p = settled(a), settled(p)
        is_count = isinstance(a, int | np.integer)
        if options.get("axis") or not options.get("shuffle", True):
            _refuse("choice(axis=, shuffle=)")
        if size is None and type(a) in (list, tuple) and a and _SCALARS.issuperset(map(type, a)):
            return current().fork(partial(self._scalars, a, p))  # the usual case, made quick
        example = _example(self._real.choice, a, size, replace, p, **options)
        values: Any = range(a) if is_count else np.asarray(a)
        if size is None and is_count and p is None:
            return _finite(Domain(0, int(a) - 1), type(example))
        if size is None:
            value = values[_pick(values, p)]
            return type(example)(value) if is_count else value
        shape = np.empty(size, bool).shape
        count = math.prod(shape)
        taken = (
            [_pick(values, p) for _ in range(count)] if replace else _arrangement(values, count, p)
        )
        return np.asarray(values)[np.array(taken, int).reshape(shape)]

    def _scalars(self, items: Any, chances: Any) -> Options[Any]:
        self._real.choice(values := np.asarray(items), p=chances)  # It checks the arguments.
        return [(chance, values[at]) for chance, at in _positions(values, chances)]

    def permutation(self, x: Any) -> Any:
        values = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        return values[_arrangement(values, len(values))]

    def shuffle(self, x: Any) -> None:
        _shuffle(x)

    def _integers(self, low: Any, high: Any, size: Any, kind: type, plain: type, extra: int) -> Any:
        def draw(kind: type, low: int, high: int) -> Any:
            if int(high) + extra <= low:
                raise ValueError("low >= high")
            return _finite(Domain(int(low), int(high) + extra - 1), kind)

        low, high = settled((0, low) if high is None else (low, high))
        return _each(draw, kind, size, low, high, plain=plain)


def _double(number: Any) -> Any:
    return number if type(number) is Unknown else float(number)


def _shuffle(items: MutableSequence[Any]) -> None:
    order = _arrangement(items, len(items))
    shuffled = items[order] if isinstance(items, np.ndarray) else [items[at] for at in order]
    for position, item in enumerate(shuffled):
        items[position] = item


class ForkingGenerator(_NumpyDraws, np.random.Generator):  # type: ignore[misc]
    """Stands in for NumPy's `Generator`."""

    _real = _REAL

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """Fork over a range of integers."""
        kind = np.dtype(dtype).type
        return self._integers(
            low, high, size, kind, dtype if dtype in (int, bool) else kind, endpoint
        )

    def spawn(self, n_children: int) -> list[Any]:
        """Return more generators that fork."""
        return [self] * n_children

    @property
    def bit_generator(self) -> NoReturn:
        """Refuse, as raw bits cannot be followed."""
        _refuse("bit_generator")


class ForkingRandomState(_NumpyDraws, np.random.RandomState):  # type: ignore[misc]
    """Stands in for NumPy's `RandomState`, and for the functions of `np.random`."""

    _real = _REAL_LEGACY
    random_sample = sample = ranf = _NumpyDraws.random

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """Fork over a range of integers."""
        kind = np.dtype(dtype).type
        return self._integers(low, high, size, kind, dtype if dtype in (int, bool) else kind, 0)

    def rand(self, *shape: int) -> Any:
        """Return unknown numbers from 0 to 1."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """Return unknown normal numbers."""
        return self.standard_normal(shape or None)

    def seed(self, seed: object = None) -> None:
        """Keep forking, since every draw is followed anyway."""
        if seed is not None:
            note_fixed_seed()


class ForkingRandom(random.Random):
    """Stands in for Python's `Random`, whose other methods are built on these."""

    def random(self) -> Any:
        """Return an unknown number from 0 to 1."""
        return _unknown(domains.UNIFORM, float)

    def getrandbits(self, k: int, /) -> Any:
        """Fork over the numbers of `k` bits."""
        return self._randbelow(1 << k)

    def _randbelow(self, n: int) -> Any:
        return _finite(Domain(0, n - 1), int)

    def shuffle(self, x: MutableSequence[Any]) -> None:
        """Fork over the orders of `x`."""
        _shuffle(x)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        """Return an unknown normal number."""
        return mu + _unknown(domains.NORMAL, float) * sigma

    normalvariate = gauss

    def expovariate(self, lambd: float = 1.0) -> Any:
        """Return an unknown exponential number."""
        return _unknown(domains.EXPONENTIAL, float) / lambd

    def seed(self, a: object = None, version: int = 2) -> None:
        """Keep forking, since every draw is followed anyway."""
        if a is not None:
            note_fixed_seed()


def _close_off(kind: type, real: object) -> None:
    """Leave no method of the real class, which would sample."""
    for name in dir(real):
        is_inherited = getattr(kind, name, None) is getattr(type(real), name, None)
        if not name.startswith("_") and is_inherited:
            method = (
                partial(_unsplit, getattr(real, name))
                if name in _UNSPLIT.split()
                else partial(_refuse, name)
            )
            setattr(kind, name, staticmethod(method))


_close_off(ForkingGenerator, _REAL)
_close_off(ForkingRandomState, _REAL_LEGACY)
FORKING: dict[type, Any] = {
    np.random.Generator: ForkingGenerator(np.random.PCG64(0)),
    np.random.RandomState: ForkingRandomState(0),
    random.Random: ForkingRandom(),
}
_BY_TYPE = {
    **FORKING,
    **{type(forking): forking for forking in FORKING.values()},
    random.SystemRandom: FORKING[random.Random],
}


def stand_in_for(value: object) -> Any:
    """Return the forking generator of the same kind as a real one, or None for other values."""
    return _BY_TYPE.get(type(value))  # A subclass may draw in its own way.
