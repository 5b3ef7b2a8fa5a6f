"""Run a program from every state in reach, on a small machine that numba has compiled.

The machine computes with whole numbers alone. For anything else, be it `np.sin`, a narrow type or
the pieces of a draw, it asks Python, which calls the simulator's own function, and it remembers the
answer. So it has no second version of any rule that could be wrong.

Its code is written on demand. Where a state takes a branch that has none yet, the machine stops,
and an `Assembler` adds the code as the tracer follows that one path.

    kernel.py     the instructions, and the loop that runs them
    machine.py    its memory
    words.py      any value as a whole number
    questions.py  what it asks Python
    assembler.py  from a program's values to instructions
"""

from shieldc.interpret.compiled import kernel
from shieldc.interpret.compiled.assembler import Assembler
from shieldc.interpret.compiled.kernel import Arrives, Stopped
from shieldc.interpret.compiled.machine import Machine
from shieldc.interpret.compiled.words import LARGEST, CannotCompile, Words

__all__ = [
    "LARGEST",
    "Arrives",
    "Assembler",
    "CannotCompile",
    "Machine",
    "Stopped",
    "Words",
    "kernel",
]
