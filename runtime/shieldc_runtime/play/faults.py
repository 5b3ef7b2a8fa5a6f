"""What can go wrong in an episode, in the same words for one episode and for many."""

from math import inf
from numbers import Integral, Real
from operator import index

import numpy as np

from shieldc_runtime.core.errors import (
    ArgumentError,
    LosingStateError,
    ModelMismatchError,
    UnsafeActionError,
)
from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.records import Bools

LEFT_THE_MODEL = "The environment left the shield's model"


def as_state(observed: object) -> int:
    """Return a state as a plain integer, or raise `ModelMismatchError`."""
    try:
        return index(observed)  # type: ignore[arg-type]
    except TypeError:
        raise ModelMismatchError(f"{observed!r} is not a state. States are integers.") from None


def check_mode(mode: str) -> None:
    """Raise `ArgumentError` unless this is one of the two ways to enforce a shield."""
    if mode not in ("preemptive", "postposed"):
        raise ArgumentError(f"mode must be 'preemptive' or 'postposed', not {mode!r}.")


def check_options(penalty: object, retry_resets: object) -> None:
    """Raise `ArgumentError` unless these options of the wrappers are in range."""
    if not (isinstance(penalty, Real) and 0 <= float(penalty) < inf):
        raise ArgumentError(f"penalty must be a number that is not negative, not {penalty!r}.")
    if not (isinstance(retry_resets, Integral) and int(retry_resets) >= 0):
        raise ArgumentError(f"retry_resets must be a count, not {retry_resets!r}.")


def unsafe_action(shield: Solution, product: int, action: int, mask: Bools) -> UnsafeActionError:
    """Return the error for an action that the mask does not allow."""
    actions = shield.model.actions
    safe = actions.name_all(np.flatnonzero(mask).tolist())
    masks = "coalition_action_mask()" if actions.team else "action_masks()"
    return UnsafeActionError(
        f"A{actions.name(action)[1:]} is not safe in "
        f"{shield.name_product_state(product)}. Safe actions: {safe}. Choose among "
        f"`{masks}`, or use a postposed shield, which replaces an unsafe action."
    )


def bad_start(shield: Solution, state: int) -> ModelMismatchError | LosingStateError:
    """Return the error for a start from which the guarantee cannot be kept."""
    if not 0 <= state < shield.n_states:
        return ModelMismatchError(
            f"The episode starts in state {state}, but the model's are 0 to {shield.n_states - 1}."
        )
    if not (shield.model.dynamics.enabled_in(state) or shield.model.dynamics.can_be_left):
        return LosingStateError(
            f"The episode starts in {shield.model.states.name(state)}, where the model has no "
            "action. If that is because it was not explored, raise `explore.resets`."
        )
    return LosingStateError(
        f"The episode starts in {shield.name_product_state(shield.product_at_start(state))}, from "
        "where no policy keeps the guarantee. `shieldc explain` says why."
    )


def undeclared_ending(shield: Solution, product: int) -> ModelMismatchError:
    """Return the error for an ending that the model lacks, and that leaves the property unmet."""
    return ModelMismatchError(
        f"The episode ended in {shield.name_product_state(product)}, where the model goes on and "
        "the property is not yet met. Declare such endings with `terminal` in the spec, or add "
        "`on_termination: stop` if an ending may leave the property unmet."
    )


def in_lane(lane: int, error: Exception) -> Exception:
    """Return the same error, saying in which lane of a vector environment it arose."""
    return type(error)(f"Lane {lane}: {error}")
