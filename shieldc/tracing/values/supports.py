"""The ranges of NumPy's other distributions. Their draws are bounded, but have no probabilities.

That is enough on a grid, and wherever a draw decides nothing, as in noise on a reward.
"""

from collections.abc import Callable
from math import inf, pi

import numpy as np
from numpy.typing import ArrayLike

Support = Callable[..., tuple[float, float]]  # of the method's own arguments

_HUGE = 1e100  # No sampler of a distribution with light tails comes near this.


def _always(low: float, high: float) -> Support:
    return lambda *arguments, **options: (low, high)


def _triangular(
    left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: object = None
) -> tuple[float, float]:
    low, high = float(np.min(left)), float(np.max(right))
    rounding = 1e-15 * max(abs(low), abs(high))
    return low - rounding, high + rounding


SUPPORTS: dict[str, Support] = {
    "triangular": _triangular,
    "vonmises": _always(-pi, pi),
    **dict.fromkeys(("beta", "power"), _always(0, 1)),
    "dirichlet": _always(0, 1 + 1e-15),
    **dict.fromkeys(
        ("chisquare", "gamma", "noncentral_chisquare", "rayleigh", "standard_gamma"),
        _always(0, _HUGE),
    ),
    **dict.fromkeys(
        ("gumbel", "laplace", "logistic", "multivariate_normal", "wald"), _always(-_HUGE, _HUGE)
    ),
    **dict.fromkeys(("f", "lognormal", "noncentral_f", "pareto", "weibull"), _always(0, inf)),
    **dict.fromkeys(("standard_cauchy", "standard_t"), _always(-np.finfo(float).max, inf)),
}
