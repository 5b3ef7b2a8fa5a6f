"""The values that an unknown number can have, in order, each with an integer index."""

import math
import struct
from dataclasses import dataclass
from typing import Any, ClassVar

# No sampler of NumPy's or Python's comes near this many scales from the middle.
_FAR = 1e4
_UNIT = 2**53


def ordinal(value: float) -> int:
    """Return the position of a double among all doubles."""
    (bits,) = struct.unpack("<q", struct.pack("<d", abs(value)))
    return int(-bits if value < 0 else bits)


def double(index: int) -> float:
    """Return the double at this position."""
    return math.copysign(struct.unpack("<d", struct.pack("<q", abs(index)))[0], index)


@dataclass(frozen=True)
class Domain:
    """The integers from `first` to `last`, all equally likely; and the base of other domains."""

    is_dense: ClassVar[bool] = False  # whether there are too many values to go through
    has_chances: ClassVar[bool] = True
    first: int
    last: int

    def value(self, index: int) -> Any:
        """Return the value with this index."""
        return index

    def index_near(self, value: float) -> int:
        """Return the index of a value, give or take one."""
        return int(value)

    def mass(self, low: int, high: int) -> float:
        """Return the probability of the indices from `low` to `high`, or a multiple of it."""
        return float(high - low + 1)


class Uniform(Domain):
    """What `random()` gives: a multiple of 2^-53 below 1."""

    is_dense = True

    def value(self, index: int) -> float:
        """Scale the index down."""
        return index / _UNIT

    def index_near(self, value: float) -> int:
        """Scale the value up."""
        return int(value * _UNIT)


class _Distributed(Domain):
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


class _Doubles(Domain):
    is_dense = True

    def value(self, index: int) -> float:
        return double(index)

    def index_near(self, value: float) -> int:
        return ordinal(value)


class Normal(_Doubles, _Distributed):
    """The standard normal distribution."""

    def _below(self, index: int) -> float:
        return _special("ndtr", double(index))

    def _from(self, index: int) -> float:
        return _special("ndtr", -double(index))


class Exponential(_Doubles, _Distributed):
    """The exponential distribution with mean 1."""

    def _below(self, index: int) -> float:
        return -math.expm1(-double(index))

    def _from(self, index: int) -> float:
        return math.exp(-double(index))


@dataclass(frozen=True)
class Poisson(_Distributed):
    """The Poisson distribution."""

    mean: float

    def _below(self, index: int) -> float:
        return _special("pdtr", index - 1, self.mean)

    def _from(self, index: int) -> float:
        return _special("pdtrc", index - 1, self.mean)


@dataclass(frozen=True)
class Geometric(_Distributed):
    """The number of trials up to the first success."""

    chance: float

    def _below(self, index: int) -> float:
        return -math.expm1((index - 1) * math.log1p(-self.chance))

    def _from(self, index: int) -> float:
        return math.exp((index - 1) * math.log1p(-self.chance))


@dataclass(frozen=True)
class Binomial(_Distributed):
    """The number of successes in `last` trials."""

    chance: float

    def _below(self, index: int) -> float:
        return _special("bdtr", index - 1, self.last, self.chance)

    def _from(self, index: int) -> float:
        return _special("bdtrc", index - 1, self.last, self.chance)


class AnyInteger(Domain):
    """An integer of which only a range is known."""

    is_dense, has_chances = True, False


class AnyDouble(_Doubles):
    """A double of which only a range is known."""

    has_chances = False


UNIFORM = Uniform(0, _UNIT - 1)
NORMAL = Normal(ordinal(-_FAR), ordinal(_FAR))
EXPONENTIAL = Exponential(0, ordinal(_FAR))


def poisson(mean: float) -> Domain:
    """Return the domain of a Poisson draw."""
    return Poisson(0, int(100 * (_FAR + mean)), mean) if mean else Domain(0, 0)


def geometric(chance: float) -> Domain:
    """Return the domain of a geometric draw."""
    return Geometric(1, int(100 * _FAR + _FAR / chance), chance) if chance < 1 else Domain(1, 1)


def binomial(trials: int, chance: float) -> Domain:
    """Return the domain of a binomial draw."""
    if 0 < chance < 1:
        return Binomial(0, trials, chance)
    return Domain(trials * int(chance), trials * int(chance))


def anything(is_integer: bool, low: float = -math.inf, high: float = math.inf) -> Domain:
    """Return the domain of a number that may be anywhere in a range."""
    if is_integer:
        return AnyInteger(int(max(low, -(2**62))), int(min(high, 2**62)))
    return AnyDouble(ordinal(low), ordinal(high))


def _special(name: str, *arguments: float) -> float:
    from scipy import special  # Most simulators need none of it, and it is slow to import.

    return float(getattr(special, name)(*arguments))
