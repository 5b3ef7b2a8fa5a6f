"""Keep count of how episodes end, in case something that no tie can see has voided the guarantee.

Under a `risk` of p, each episode that is begun violates with probability at most p, whatever has
happened before. For any q above p, the ratio (q / p)^violations * ((1 - q) / (1 - p))^others is
then at most a martingale that starts at 1. So the chance that it ever reaches 1 / a is at most a
(Ville's inequality), however often it is looked at. An episode that is still running counts among
the others, which can only lower the ratio. The alarm averages the ratio over several q. It looks
at the episodes from the first, and from each later one on, and shares `FALSE_ALARM` among these,
so that a long good run does not hide a change.
"""

from bisect import insort

import numpy as np

from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.errors import ModelMismatchError

FALSE_ALARM = 1e-6  # in a wrapper's whole life

_ODDS = np.array([1.2, 1.5, 2, 3, 5, 10, 20, 100, 1e4])  # by which each q's exceed those of p
_REMEMBERED = 4096  # violations
_CUT_IN_A_ROW = 20  # episodes


class ViolationCount:
    """Raises `ModelMismatchError` once more episodes have violated than a `risk` can explain."""

    def __init__(self, risk: float) -> None:
        self.begun = 0  # The episodes are numbered from 1.
        self._risk, self._violations = risk, 0
        self._latest: list[int] = []  # the numbers of those that violated, sorted

    def add(self, episodes: list[int]) -> None:
        """Count the episodes of these numbers, which have just violated."""
        self._violations += len(episodes)
        for number in episodes:
            insort(self._latest, number)
        del self._latest[:-_REMEMBERED]
        self._test(self._violations, self.begun, FALSE_ALARM / 2)
        for bit in range(1, len(self._latest).bit_length()):
            first = self._latest[-(1 << bit)]
            self._test(1 << bit, self.begun - first + 1, FALSE_ALARM / 2 / first / (first + 1))

    def _test(self, violations: int, episodes: int, level: float) -> None:
        risk = self._risk
        if violations <= risk * episodes:
            return
        if risk > 0:
            logs = violations * np.log(_ODDS) - episodes * np.log1p(risk * (_ODDS - 1))
            if np.logaddexp.reduce(logs) < np.log(len(_ODDS) / level):
                return
        raise ModelMismatchError(
            f"{violations:,} of the last {episodes:,} episodes have violated the property, which a "
            f"risk of {risk:g} cannot explain. The environment does not draw as its model does: it "
            "may depend on the time or on a file, or be reset with the same seed each time."
        )


class CutCount:
    """Raises `ModelMismatchError` if episodes keep being cut off before a deadline can fall due."""

    def __init__(self, shield: Compiled, lanes: int = 1) -> None:
        # One reset of all lanes cuts them all at one length, and is no habit yet.
        self._shield, self._patience = shield, max(_CUT_IN_A_ROW, 3 * lanes)
        self._length, self._times = 0, 0

    def add(self, length: int, automaton_state: int, letter: int, *, is_over: bool) -> None:
        """Count an episode that is being left after `length` steps. It may have been over."""
        monitor = self._shield.monitor
        assert monitor.deadline is not None
        if length > self._length:
            self._times = 0
        if is_over or not 0 < length < monitor.deadline.step:
            return
        if self._shield.leaves_debt(automaton_state, letter):
            self._times = self._times + 1 if length == self._length else 1
            self._length = length
            if self._times >= self._patience:
                self._times = 0
                cause = "the time limit outside the shield"
                raise ModelMismatchError(monitor.deadline.refusal(length, cause))
