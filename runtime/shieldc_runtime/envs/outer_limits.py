"""Find a `TimeLimit` that lies outside a shield, from the calls that have led to a reset."""

import sys
from itertools import islice
from traceback import walk_stack

from gymnasium.wrappers import TimeLimit

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.model import Deadline

_MAX_CALLS = 40


def check_outer_limits(deadline: Deadline) -> None:
    """Raise if the reset that is running came through a time limit that falls before `deadline`.

    A wrapper holds no reference to those around it, so only the stack can tell.
    """
    for frame, _ in islice(walk_stack(sys._getframe(1)), _MAX_CALLS):
        if frame.f_code is TimeLimit.reset.__code__:
            limit = frame.f_locals["self"]._max_episode_steps
            if limit < deadline.step:
                raise ModelMismatchError(
                    deadline.refusal(limit, "the TimeLimit outside the shield")
                )
