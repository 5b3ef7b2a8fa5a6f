"""Note what the traced paths of a step change, and how they can leave the simulator."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from shieldc.program import Input
from shieldc.program.primitives import Number
from shieldc.tracing import Snapshot, Split, StepTracer, Traced

Place = tuple[str, int]  # of a number: its attribute's name, and which of that name it is


class Changes:
    """Gathers, over all starts and paths, which numbers can vary."""

    def __init__(self) -> None:
        self.changed: set[str] = set()  # the bare names under which some step wrote
        self._left: dict[Snapshot, Split] = {}  # by frame
        self._first: dict[Place, Number] = {}
        self._varying: set[Place] = set()

    def note_start(self, start: Split) -> None:
        """Note the numbers that a reset has given."""
        for place, number in zip(_places(start.names), start.numbers, strict=True):
            if repr(self._first.setdefault(place, number)) != repr(number):
                self._varying.add(place)

    def note_step(self, frame: Snapshot, inputs: Sequence[Input], after: Split) -> None:
        """Note where one path leads from a frame."""
        self._left.setdefault(after.frame, after)
        if after.frame != frame:
            self.changed |= frame.differences(after.frame)
        before = dict(zip(_places(each.attribute for each in inputs), inputs, strict=True))
        for place, number in zip(_places(after.names), after.numbers, strict=True):
            if type(number) is not Traced or number.value is not before.get(place):
                self.changed.add(place[0])
                self._varying.add(place)

    def frames(self) -> list[tuple[Snapshot, list[Number]]]:
        """List each frame that a step can leave, with a traced number wherever one can vary."""
        steady = {place: n for place, n in self._first.items() if place not in self._varying}

        def numbers(split: Split) -> list[Number]:
            pairs = zip(_places(split.names), StepTracer.inputs_of(split), strict=True)
            return [steady.get(place, Traced(each)) for place, each in pairs]

        return [(frame, numbers(split)) for frame, split in self._left.items()]


def _places(names: Iterable[str]) -> Iterator[Place]:
    counts = Counter[str]()
    for name in names:
        counts[name] += 1
        yield name, counts[name]
