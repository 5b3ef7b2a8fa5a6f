"""Conversions between types, and rounding to whole numbers.

A result that does not fit its NumPy type wraps round. The interpreters allow for that after any
primitive, so the rules here need not.
"""

import math

import numpy as np

from shieldc.program.primitives import ends
from shieldc.program.primitives.intervals import Elementwise, rising
from shieldc.program.primitives.registry import KINDS, Failure, Function, Primitive, register

_NOT_FINITE = Failure(ValueError, np.isnan), Failure(OverflowError, np.isinf)


def _register_rounding(name: str, ufunc: Elementwise, *functions: Function) -> None:
    register(Primitive(name, functions, 1, ends.corners, rising(ufunc), failures=_NOT_FINITE))


_kind: type
for _kind in (float, np.float16, np.float32, np.float64):
    register(
        Primitive(_kind.__name__, (_kind,), 1, ends.corners, lambda x: x, linear=lambda x: (1,))
    )
for _kind in sorted((kind for kind in KINDS if issubclass(kind, np.integer)), key=str):
    _register_rounding(_kind.__name__, np.trunc, _kind)
_register_rounding("int", np.trunc, int)
_register_rounding("trunc", np.trunc, math.trunc, np.trunc)
_register_rounding("floor", np.floor, math.floor, np.floor)
_register_rounding("ceil", np.ceil, math.ceil, np.ceil)
_register_rounding("round", np.rint, round, np.rint)
register(Primitive("sign", (np.sign,), 1, ends.corners, rising(np.sign)))
