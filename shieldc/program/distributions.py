"""The values that an input can have, in order, each with an integer index and a probability.

Doubles are indexed one by one, so a range of indices can be cut exactly where `u < 0.1` changes.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

# No sampler of NumPy's or Python's comes near this many scales from the middle.
_FAR = 1e4
_UNIT = 2**53
LARGEST_COUNT = 2**62  # No simulator runs for long enough to count further.


def ordinal(value: float) -> int:
    """Return the position of a double among all doubles."""
    (bits,) = struct.unpack("<q", struct.pack("<d", abs(value)))
    return int(-bits if value < 0 else bits)


def double(index: int) -> float:
    """Return the double at this position."""
    return math.copysign(struct.unpack("<d", struct.pack("<q", abs(index)))[0], index)


@dataclass(frozen=True)
class Distribution:
    """The integers from `first` to `last`, all equally likely; and the base of the others."""

    is_dense: ClassVar[bool] = False  # whether there are too many values to go through
    has_chances: ClassVar[bool] = True
    first: int
    last: int

    def value(self, index: int) -> float:
        """Return the value with this index."""
        return index

    def index_near(self, value: float) -> int:
        """Return the index of a value, give or take one."""
        return int(value)

    def mass(self, low: int, high: int) -> float:
        """Return the probability of the indices from `low` to `high`, or a multiple of it."""
        return float(high - low + 1)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value. From infinity to infinity includes NaN."""
        return self.value(self.first), self.value(self.last)

    def ordinary(self, low: int, high: int) -> float:
        """Return a value from a range of indices that is neither huge, nor round, nor at an end."""
        least, most = self.value(low), self.value(high)
        middle = min(max(least, 0), most)
        least, most = max(least, middle - 3), min(most, middle + 3)
        if not math.isfinite(middle):
            return middle
        return self.value(min(max(self.index_near(least + 0.618 * (most - least)), low), high))

    def __str__(self) -> str:
        return f"integers({self.first}, {self.last + 1})"


class Uniform(Distribution):
    """What `random()` gives: a multiple of 2^-53 below 1."""

    is_dense = True

    def value(self, index: int) -> float:
        """Scale the index down."""
        return index / _UNIT

    def index_near(self, value: float) -> int:
        """Scale the value up."""
        return int(value * _UNIT)

    def __str__(self) -> str:
        return "random()"


class _ByTails(Distribution):
    """Has its masses from the probabilities below an index, and from an index on."""

    def mass(self, low: int, high: int) -> float:
        # The nearer tail is subtracted, so that rare ranges keep their digits.
        below = 0.0 if low == self.first else self._below(low)
        if below < 0.5:
            return (1.0 if high == self.last else self._below(high + 1)) - below
        return self._from(low) - (0.0 if high == self.last else self._from(high + 1))

    def _below(self, index: int) -> float:
        raise NotImplementedError

    def _from(self, index: int) -> float:
        raise NotImplementedError


class _Doubles(Distribution):
    is_dense = True

    def value(self, index: int) -> float:
        return double(index)

    def index_near(self, value: float) -> int:
        return ordinal(value)


class Normal(_Doubles, _ByTails):
    """The standard normal distribution."""

    def _below(self, index: int) -> float:
        return _special("ndtr", double(index))

    def _from(self, index: int) -> float:
        return _special("ndtr", -double(index))

    def __str__(self) -> str:
        return "normal()"


class Exponential(_Doubles, _ByTails):
    """The exponential distribution with mean 1."""

    def _below(self, index: int) -> float:
        return -math.expm1(-double(index))

    def _from(self, index: int) -> float:
        return math.exp(-double(index))

    def __str__(self) -> str:
        return "exponential()"


@dataclass(frozen=True)
class Poisson(_ByTails):
    """The Poisson distribution."""

    mean: float

    def _below(self, index: int) -> float:
        return _special("pdtr", index - 1, self.mean)

    def _from(self, index: int) -> float:
        return _special("pdtrc", index - 1, self.mean)

    def __str__(self) -> str:
        return f"poisson({self.mean})"


@dataclass(frozen=True)
class Geometric(_ByTails):
    """The number of trials up to the first success."""

    chance: float

    def _below(self, index: int) -> float:
        return -math.expm1((index - 1) * math.log1p(-self.chance))

    def _from(self, index: int) -> float:
        return math.exp((index - 1) * math.log1p(-self.chance))

    def __str__(self) -> str:
        return f"geometric({self.chance})"


@dataclass(frozen=True)
class Binomial(_ByTails):
    """The number of successes in `last` trials."""

    chance: float

    def _below(self, index: int) -> float:
        return _special("bdtr", index - 1, self.last, self.chance)

    def _from(self, index: int) -> float:
        return _special("bdtrc", index - 1, self.last, self.chance)

    def __str__(self) -> str:
        return f"binomial({self.last}, {self.chance})"


@dataclass(frozen=True)
class Listed(Distribution):
    """A few numbers, each with its probability."""

    table: tuple[tuple[float, ...], tuple[float, ...]]  # the probabilities, and the numbers

    def value(self, index: int) -> float:
        """Look the number up."""
        return self.table[1][index]

    def ordinary(self, low: int, high: int) -> float:
        """Return the first number of the range."""
        return self.value(low)


class AnyInteger(Distribution):
    """An integer of which only a range is known."""

    is_dense, has_chances = True, False

    def __str__(self) -> str:
        is_all = self.last - self.first == 2 * LARGEST_COUNT
        return "any whole number" if is_all else f"{self.first} to {self.last}"


class AnyDouble(_Doubles):
    """A double of which only a range is known."""

    has_chances = False

    def __str__(self) -> str:
        low, high = self.bounds
        return "any number" if (low, high) == (-math.inf, math.inf) else f"{low:.6g} to {high:.6g}"


UNIFORM = Uniform(0, _UNIT - 1)
NORMAL = Normal(ordinal(-_FAR), ordinal(_FAR))
EXPONENTIAL = Exponential(0, ordinal(_FAR))


def poisson(mean: float) -> Distribution:
    """Return the distribution of a Poisson draw."""
    return Poisson(0, int(100 * (_FAR + mean)), mean) if mean else Distribution(0, 0)


def geometric(chance: float) -> Distribution:
    """Return the distribution of a geometric draw."""
    if chance == 1:
        return Distribution(1, 1)
    return Geometric(1, int(100 * _FAR + _FAR / chance), chance)


def binomial(trials: int, chance: float) -> Distribution:
    """Return the distribution of a binomial draw."""
    if 0 < chance < 1:
        return Binomial(0, trials, chance)
    return Distribution(trials * int(chance), trials * int(chance))


def listed(options: Sequence[tuple[float, float]]) -> Distribution:
    """Return the distribution of some numbers, each of which comes after its probability."""
    ordered = sorted(options, key=lambda option: option[1])
    chances, numbers = zip(*ordered, strict=True)
    return Listed(0, len(numbers) - 1, (chances, numbers))


def anything(is_whole: bool, low: float = -math.inf, high: float = math.inf) -> Distribution:
    """Return the values of a number that may be anywhere in a range."""
    if is_whole:
        return AnyInteger(math.ceil(max(low, -LARGEST_COUNT)), math.floor(min(high, LARGEST_COUNT)))
    return AnyDouble(ordinal(low), ordinal(high))


def _special(name: str, *arguments: float) -> float:
    from scipy import special  # Most simulators need none of it, and it is slow to import.

    return float(getattr(special, name)(*arguments))
