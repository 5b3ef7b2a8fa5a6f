"""A run on plain numbers, which repeats the draws of a traced one. Nothing in it is traced."""

from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from shieldc.interpret import evaluate
from shieldc.interpret.splitting import MAX_PIECES
from shieldc.program import Input, Value
from shieldc.program.primitives import Number
from shieldc.tracing.paths.run import Options, Rules, Run

T = TypeVar("T")


class OffScript(BaseException):
    """The run draws in another way than the traced one did."""


class ScriptedRun(Run):
    """Gives the simulator a number wherever a traced run gave it an input."""

    def __init__(
        self, rules: Rules, choices: Iterable[object], number_of: Callable[[Input], Number]
    ) -> None:
        super().__init__(rules)
        self._choices, self._number_of = iter(choices), number_of

    def choose(self, options: Callable[[], Options[T]]) -> T:
        """Return what the traced run chose."""
        for choice in self._choices:
            return cast(T, choice)
        raise OffScript

    def given(self, value: Value) -> Number:
        """Return a value's number."""
        return evaluate([value], {each: self._number_of(each) for each in value.inputs})[0]

    def settle(self, value: Value, max_pieces: int = MAX_PIECES) -> Number:
        """Return a value's number."""
        return self.given(value)
