"""The path of a step from one known state: it settles a value by splitting the range of a draw."""

from functools import lru_cache, partial

from shieldc.interpret import splitting
from shieldc.interpret.splitting import MAX_PIECES, Range
from shieldc.program import Input, Value
from shieldc.program.primitives import Ends, Number, is_truth
from shieldc.tracing.paths.path import Objection, Path
from shieldc.tracing.paths.stops import Dependence, Untraceable

_EITHER = [(0.5, False), (0.5, True)]


class SplittingPath(Path):
    """Each fork narrows the range of one input, and has that piece's exact probability."""

    ranges: dict[Input, Range]
    trail: list[int]  # tells the ways in which runs have used their inputs apart
    has_guessed: bool  # whether a fork has narrowed no range

    def begin_run(self) -> None:
        """Forget the ranges too."""
        super().begin_run()
        self.ranges, self.trail, self.has_guessed = {}, [], False

    def settle(self, value: Value, max_pieces: int = MAX_PIECES) -> Number:
        """Split inputs until the value has one number."""
        self.n_settled += 1
        while True:
            number, split = splitting.next_split(value, self.ranges, max_pieces)
            if number is not None:
                self.trail.append(value.pattern + bool(number))
                return number
            if split is None:
                return self._guess(value)
            self.ranges[split.input] = self.fork(split.pieces.copy, _objection_to(value))

    def known(self, value: Value) -> Number | None:
        """Return a value's number if the ranges leave it just one."""
        return splitting.only_number(value, self.ranges)

    def ends(self, value: Value) -> Ends | None:
        """Bound a value over the ranges."""
        return splitting.ends_of(value, self.ranges)

    def settles_at_once(self, test: Value) -> bool:
        """Tell whether a test must be a real truth value, or is of draws that can be split."""
        if self.rules.tests_identity:
            return True
        if _objection_to(test):
            return False
        return splitting.next_split(test, self.ranges, MAX_PIECES) != (None, None)

    def witness(self, given: Input) -> Number:
        """Return a number for an input that takes this run's way."""
        return given.kind(given.distribution.ordinary(*splitting.range_of(given, self.ranges)))

    @property
    def has_witness(self) -> bool:
        """Whether any numbers within the ranges take this run's way, however sums are ordered."""
        slivers = (splitting.is_sliver(each.distribution, *r) for each, r in self.ranges.items())
        return not (self.has_guessed or any(slivers))

    def _guess(self, value: Value) -> Number:
        """Go both ways on a test of hidden numbers that no range decides. Refuse anything else."""
        hidden = splitting.hidden_in(value)
        if splitting.is_hidden_test(value):
            self.has_guessed = True
            return value.kind(self.fork(_EITHER.copy, _objection_to(value)))
        reason = "it needs the value of a hidden number" if hidden else _why_not(value)
        raise Untraceable(reason, hidden, conversion=not is_truth(value.kind))


@lru_cache(1 << 12)
def _objection_to(value: Value) -> Objection | None:
    hidden = splitting.hidden_in(value)
    return partial(Dependence, names=hidden) if hidden else None


def _why_not(value: Value) -> str:
    if not all(each.distribution.has_chances for each in value.inputs):
        return "it uses a draw from a distribution that shieldc cannot split"
    if len(value.inputs) > 1:
        return "it combines several draws in a way that cannot be split into ranges of each"
    if is_truth(value.kind):
        return "it tests a draw in a way that cannot be split into a few ranges"
    return "it needs the exact value of a continuous or unbounded draw. Clip or round the draw"
