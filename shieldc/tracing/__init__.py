"""Run a simulator's own code once for each way in which it can go. This is the package's only door.

A `Tracer` follows a step from one known state, and gives each outcome with its probability. A
`SymbolicTracer` follows it from all states at once, and a `VariantSearch` makes a program of that.
A `StepTracer` follows one path for all states of a frame, as the machine's code is written.

    paths/     replays a run until every fork is taken
    values/    the numbers, arrays and generators that the simulator is given
    sets/      what keeps the order of a set out of a model
    patches/   what takes the place of real generators and functions meanwhile
    heap/      snapshots of the simulator, and the copies that are run
"""

from shieldc.tracing.assumptions import Assumptions, InertCopy, Visit
from shieldc.tracing.compiling import StepTracer, TracedPath
from shieldc.tracing.heap.constants import Constants
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.frames import Split
from shieldc.tracing.heap.hiding import Hidden
from shieldc.tracing.heap.root import Root
from shieldc.tracing.heap.settings import Retry, Settings, retrying
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.heap.snapshotter import Snapshotter
from shieldc.tracing.heap.surroundings import ChangesAGlobal
from shieldc.tracing.heap.symbols import put
from shieldc.tracing.patches.stray_draws import GeneratorWatch
from shieldc.tracing.patches.swaps import swap
from shieldc.tracing.paths.guided import World
from shieldc.tracing.paths.path import alike
from shieldc.tracing.paths.run import current, is_tracing
from shieldc.tracing.paths.stops import Dependence, Stop, Untraceable
from shieldc.tracing.reaching import reach_of, wrappers_of
from shieldc.tracing.survey import Survey
from shieldc.tracing.symbolic import Call, Quantity, SymbolicTracer
from shieldc.tracing.tracer import CannotFollow, Tracer, swapping
from shieldc.tracing.values.arrays import TracedArray, has_traced, settled, traced_array
from shieldc.tracing.values.numbers import Traced, value_of
from shieldc.tracing.variants import VariantSearch

__all__ = [
    "Assumptions",
    "Call",
    "CannotFollow",
    "ChangesAGlobal",
    "Constants",
    "Copy",
    "Dependence",
    "GeneratorWatch",
    "Hidden",
    "InertCopy",
    "Quantity",
    "Retry",
    "Root",
    "Settings",
    "Snapshot",
    "Snapshotter",
    "Split",
    "StepTracer",
    "Stop",
    "Survey",
    "SymbolicTracer",
    "Traced",
    "TracedArray",
    "TracedPath",
    "Tracer",
    "Untraceable",
    "VariantSearch",
    "Visit",
    "World",
    "alike",
    "current",
    "has_traced",
    "is_tracing",
    "put",
    "reach_of",
    "retrying",
    "settled",
    "swap",
    "swapping",
    "traced_array",
    "value_of",
    "wrappers_of",
]
