"""Check that outcomes come as often as the model says, since a risk bound rests on that."""

import numpy as np

from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Ints

# By Chernoff's bound, a true model gives one count such an excess about once in e^_EVIDENCE times,
# which is raised by the number of counts.
_EVIDENCE = 16


def check_frequencies(model: Model, choices: Ints, outcomes: Ints) -> None:
    """Raise `ModelMismatchError` if some outcomes of these steps came far too often."""
    dynamics = model.table
    assert dynamics.probabilities is not None
    tried, tries = np.unique(choices, return_counts=True)
    lengths = dynamics.indptr[tried + 1] - dynamics.indptr[tried]
    possible = rows.spans(dynamics.indptr[tried], lengths)
    # Outcomes that play cannot tell apart are all seen as the first of them.
    rewards = None if dynamics.rewards is None else dynamics.rewards[possible]
    ends = None if model.ends is None else model.ends[possible]
    seen_as = model.match(np.repeat(tried, lengths), dynamics.targets[possible], rewards, ends)
    chance = np.bincount(
        np.searchsorted(possible, seen_as), dynamics.probabilities[possible], len(possible)
    )
    expected = chance * np.repeat(tries, lengths)
    counts = np.bincount(np.searchsorted(possible, outcomes), minlength=len(possible))

    # One choice is seldom tried often enough, so outcomes of like probability are pooled too.
    pools = 2 - np.frexp(chance)[1]
    for groups in (np.arange(len(possible)), pools):
        count, mean = np.bincount(groups, counts), np.bincount(groups, expected) + 1e-300
        excess = np.where(
            count > mean, count * np.log(np.maximum(count, 1) / mean) - count + mean, 0
        )
        if excess.max(initial=0) > _EVIDENCE + np.log1p(len(count)):
            worst = excess.argmax()
            example = possible[np.where(groups == worst, counts - expected, -np.inf).argmax()]
            choice = dynamics.name_choice(rows.row_of(dynamics.indptr, example))
            raise ModelMismatchError(
                "the simulator does not follow the model's probabilities: outcomes such as that "
                f"of {choice} into state {dynamics.targets[example]} came {count[worst]:.0f} "
                f"times, where the model expects {mean[worst]:.3g}. A risk bound for this model "
                "would not be sound."
            )
