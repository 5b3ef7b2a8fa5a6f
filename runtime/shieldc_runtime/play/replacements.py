"""Ways for a postposed shield to choose a safe action in place of an unsafe one."""

from collections.abc import Callable
from functools import partial
from math import inf, isfinite
from operator import index
from random import Random

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions import Replacement, as_action
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.records import Bools
from shieldc_runtime.play.faults import unsafe_action


def random_safe(seed: int | None = None) -> Replacement:
    """Return a replacement that chooses uniformly among the safe actions.

    Args:
        seed: The seed of its own generator, which `env.reset` neither seeds nor rewinds.

    Raises:
        TypeError: The seed is not an integer.
    """
    return partial(_random_safe, Random(None if seed is None else index(seed)))


def highest_score(score_fn: Callable[[int], ArrayLike]) -> Replacement:
    """Return a replacement that chooses the safe action with the highest score.

    Args:
        score_fn: `fn(product_state)` returns a score for each action. Ties go to the lowest action.

    Raises:
        ArgumentError: `score_fn` is not a function. The replacement raises it too, if the scores
            have the wrong shape or a safe action's is not finite.
    """
    if not callable(score_fn):
        raise ArgumentError(f"score_fn must be a function of the product state, not {score_fn!r}.")
    return partial(_highest_score, score_fn)


def check_replacement(replacement: object) -> None:
    """Raise `ArgumentError` unless this is a replacement function or None."""
    if replacement is random_safe or replacement is highest_score:
        raise ArgumentError("Call it first, as in replacement=random_safe(seed=0).")
    if replacement is not None and not callable(replacement):
        raise ArgumentError(
            "replacement must be a function of (product_state, proposed, mask), "
            f"not {replacement!r}."
        )


def replace_action(
    replacement: Replacement, shield: Solution, product: int, proposed: int, allowed: Bools
) -> int:
    """Ask a replacement for an action, and raise unless its answer is a safe one."""
    action = as_action(replacement(product, proposed, allowed.copy()), len(allowed))
    if not allowed[action]:
        error = unsafe_action(shield, product, action, allowed)
        raise type(error)(f"The replacement chose badly. {error}")
    return action


def _random_safe(generator: Random, product_state: int, proposed: int, mask: Bools) -> int:
    safe = mask.nonzero()[0]
    return safe.item(int(generator.random() * len(safe)))


def _highest_score(
    score_fn: Callable[[int], ArrayLike], product_state: int, proposed: int, mask: Bools
) -> int:
    scores = np.asarray(score_fn(product_state), float)
    if scores.shape != mask.shape:
        raise ArgumentError(
            f"score_fn must give one score per action, shape {mask.shape}, not {scores.shape}."
        )
    # For the few actions that there usually are, a loop beats array operations.
    best, top, values = -1, -inf, scores.tolist()
    for action in mask.nonzero()[0].tolist():
        if not isfinite(values[action]):
            raise ArgumentError(f"Scores of safe actions must be finite, not {scores}.")
        if values[action] > top:
            best, top = action, values[action]
    return best
