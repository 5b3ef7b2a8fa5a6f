"""A run that follows one real state down one path, while an assembler writes code for them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from shieldc.interpret import splitting
from shieldc.interpret.compiled import Assembler, CannotCompile
from shieldc.interpret.splitting import MAX_PIECES, Range
from shieldc.program import Input, Value, distributions, in_order, input_of
from shieldc.program.primitives import Ends, Number, is_float
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.run import Options, Rules, Run
from shieldc.tracing.paths.stops import Untraceable, place_now

T = TypeVar("T")


@dataclass
class World:
    """Ranges of the hidden numbers, within which no test of them goes both ways."""

    ranges: dict[Input, Range]
    add_another: Callable[[dict[Input, Range]], None]  # for the ranges that this one gives up


class GuidedRun(Run):
    """Settles a value by having the assembler branch on it. Nothing forks."""

    is_symbolic = is_guided = True

    def __init__(self, rules: Rules, assembler: Assembler, world: World) -> None:
        super().__init__(rules)
        self._assembler, self._world = assembler, world
        self._chosen: list[object] = []

    def choose(self, options: Callable[[], Options[T]]) -> T:
        """Branch on a draw among a few results."""
        found = options()
        numbered = [(chance, at) for at, (chance, _) in enumerate(found)]
        at = self.settle(self._listed(numbered)) if len(found) > 1 else 0
        self._chosen.append(found[at][1])
        return found[at][1]

    def choose_number(self, options: Callable[[], Options[Number]]) -> Number | Value:
        """Return an input for a draw among numbers of one type, so that they share their code."""
        found = options()
        kinds = {type(number) for _, number in found}
        if len(found) == 1 or len(kinds) > 1 or not kinds <= KINDS:
            return self.choose(lambda: found)
        self._chosen.append(draw := self._listed(found))
        return draw

    def in_any_order(self, members: Sequence[T]) -> NoReturn:
        """Stop, since only replay compares the orders of a set."""
        raise Untraceable("it goes through a set")

    def settle(self, value: Value, max_pieces: int = MAX_PIECES) -> Number:
        """Return the number that a value has for the state that is being followed."""
        if splitting.hidden_in(value):
            return self._in_this_world(value)
        is_whole = not any(is_float(each.kind) for each in in_order([value]))
        if is_whole and (number := splitting.only_number(value, {})) is not None:
            return number  # as for an index that has been clipped
        try:
            return self._assembler.number_of(value, place_now)
        except CannotCompile as error:
            raise Untraceable(str(error)) from None

    def ends(self, value: Value) -> Ends | None:
        """Bound a value over all states."""
        return splitting.ends_of(value, self._world.ranges)

    @property
    def choices(self) -> list[object]:
        """What each draw among a few has given, for a run on plain numbers."""
        return [self.witness(each) if type(each) is Input else each for each in self._chosen]

    def witness(self, given: Input) -> Number:
        """Return a number for an input that takes this run's path."""
        if given.role != "hidden":
            return self._assembler.witness(given)
        span = splitting.range_of(given, self._world.ranges)
        return given.kind(given.distribution.ordinary(*span))

    def _listed(self, options: Options[Number]) -> Input:
        name, kind = f"choice{len(self._chosen) + 1}", type(options[0][1])
        return input_of("draw", name, kind, distributions.listed(options))

    def _in_this_world(self, value: Value) -> Number:
        world = self._world
        while True:
            number, split = splitting.next_split(value, world.ranges, MAX_PIECES)
            if number is not None:
                return number
            if split is None:
                raise Untraceable(f"it needs the value of `{min(splitting.hidden_in(value))}`")
            (_, own), *others = split.pieces
            for _, piece in others:
                world.add_another(world.ranges | {split.input: piece})
            world.ranges[split.input] = own
