"""Ways for a postposed shield to choose a safe action in place of an unsafe one."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import index
from random import Random

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.episode import as_action, unsafe_action
from shieldc_runtime.errors import ArgumentError
from shieldc_runtime.records import Array
from shieldc_runtime.shield import Shield

# (product state, proposed action, a copy of the mask) -> action
Replacement = Callable[[int, int, Array], int]


def random_safe(seed: int | None = None) -> Replacement:
    """Choose uniformly among the safe actions, with a generator of its own."""
    return _RandomSafe(Random(None if seed is None else index(seed)))


def highest_score(score_fn: Callable[[int], ArrayLike]) -> Replacement:
    """Choose the safe action that `score_fn(product_state)` scores highest; ties go low."""
    return _HighestScore(score_fn)


def check_replacement(replacement: object) -> None:
    if replacement is random_safe or replacement is highest_score:
        raise ArgumentError("Call it first, as in replacement=random_safe(seed=0).")
    if replacement is not None and not callable(replacement):
        raise ArgumentError(
            "replacement must be a function of (product_state, proposed, mask), "
            f"not {replacement!r}."
        )


def replace_action(
    replacement: Replacement, shield: Shield, product: int, proposed: int, allowed: Array
) -> int:
    """The replacement's answer, checked."""
    action = as_action(replacement(product, proposed, allowed.copy()), len(allowed))
    if not allowed[action]:
        error = unsafe_action(shield, product, action, allowed)
        raise type(error)(f"The replacement chose badly. {error}")
    return action


@dataclass
class _RandomSafe:
    generator: Random

    def __call__(self, product_state: int, proposed: int, mask: Array) -> int:
        safe = mask.nonzero()[0]
        action: int = safe.item(int(self.generator.random() * len(safe)))
        return action


@dataclass
class _HighestScore:
    score_fn: Callable[[int], ArrayLike]

    def __call__(self, product_state: int, proposed: int, mask: Array) -> int:
        scores = np.asarray(self.score_fn(product_state), float)
        if scores.shape != mask.shape:
            raise ArgumentError(
                f"score_fn must give one score per action, shape {mask.shape}, not {scores.shape}."
            )
        safe = mask.nonzero()[0]
        if not np.isfinite(scores[safe]).all():
            raise ArgumentError(f"Scores of safe actions must be finite, but they are {scores}.")
        return int(safe[scores[safe].argmax()])
