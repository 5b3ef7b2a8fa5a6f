"""Each rule for one of NumPy's functions gives NumPy's numbers, types, errors and aliases."""

import re

import numpy as np
import pytest

from shieldc.interpret import evaluate
from shieldc.program import distributions, input_of
from shieldc.program.primitives import is_float
from shieldc.tracing import settled, traced_array
from shieldc.tracing.patches.stand_ins import stand_in_for
from shieldc.tracing.paths.run import Rules, Run, running
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.values.dispatch import functions_with_rules

# `m` is a 2 x 3 matrix, `v` its first row and `x` its first number.
CALLS = """
m + 1; 2.5 * m; m / v; -m; abs(m); m ** 2; m % 2; m // 2; m > 1; (m > 1) & (v < 3); ~(m > 1); m + x
m * np.float64(2); m + np.int8(100); m + [1, 2, 3]; x + np.ones(2, np.float32); np.add([x, 1], 2)
m.__iadd__(1); m.__imul__(1.5); np.add(m, 1, out=m); np.add(m, 1, dtype=np.float32); np.sqrt(abs(m))
m[0]; m[:, 1:]; m[[1, 0]]; m[m > 1]; m[1, 2]; m.T; m.flat[4]; m.__setitem__((0, 1), 2.7)
m.__setitem__(1, v / 2); m.fill(x); np.copyto(m, v); np.copyto(m, 0.5 * v); list(m)[1]; 2 in m
np.array(m); np.array(m, copy=None); np.array([x, 1]); np.array([v, v / 2]); np.array(v, ndmin=2)
np.array(m, np.int8); np.array([x], copy=False); np.asarray(m); np.asarray(m, float); np.asanyarray(v)
np.ascontiguousarray(m.T); np.ascontiguousarray(m); m.astype(m.dtype); m.astype(m.dtype, copy=False)
m.astype(np.uint8); x.astype(np.float32); m.item(1); x.item(); m.tolist(); np.float32(m); np.int8(x)
np.atleast_1d(x); np.atleast_2d(v); np.broadcast_to(v, (2, 3)); np.copy(m); np.delete(v, 1)
np.diagonal(m); np.expand_dims(v, 0); np.flip(m); np.fliplr(m); np.flipud(m); np.moveaxis(m, 0, 1)
np.ravel(m.T); np.repeat(v, 2); np.reshape(m, -1); np.roll(v, 1); np.rot90(m); np.squeeze(m[:1])
np.swapaxes(m, 0, 1); np.take(m, [1, 4]); np.tile(v, 2); np.transpose(m); np.split(v, 3)[1]
np.array_split(v, 2)[0]; m.copy(); x.copy(); m.diagonal(); m.flatten(); m.ravel(); v.repeat(2)
m.reshape(3, 2); m.T.reshape(6); m[:1].squeeze(); m.swapaxes(0, 1); m.take(2); m.transpose()
np.concatenate([v, [0.5]]); np.concatenate([m, m], axis=1, dtype=np.float32); np.stack([v, v], -1)
np.hstack([x, v]); np.vstack([v, m]); np.column_stack([v, v]); np.append(m, x); np.zeros_like(m)
np.ones_like(v, float); np.empty_like(m).shape; np.full(2, x); np.full_like(v, x / 2); np.shape(m)
np.ndim(x); np.size(m); np.result_type(m, x).str; np.can_cast(m.dtype, float); np.isscalar(x)
np.sum(m); m.sum(0); m.sum(axis=1, keepdims=True); (m > 1).sum(); np.sum(m, dtype=np.int8); np.prod(v)
v.prod(); np.mean([x, 1]); m.mean(1); np.var(v); v.var(); np.std(m); v.std(ddof=1); np.max(m); m.max(0)
np.amax(v); np.min(m, 1); v.min(); np.amin(m); np.any(m > 2); (m > 9).any(1); np.all(m); m.all(0)
np.count_nonzero(m > 1); np.argmax(m); m.argmax(1); np.argmin(v); v.argmin(); np.cumsum(m); v.cumsum()
np.diff(m); np.dot(m, v); v.dot(v); np.dot(2.0, v); m @ m.T; np.matmul(v, m.T); np.inner(m, m)
np.outer(v, v); np.cross(v, m[1]); np.linalg.norm(m); np.linalg.norm(m, 1, 1); np.linalg.norm(v, np.inf)
np.linalg.norm(m, 2); np.clip(m, 0, 2); np.clip(m, -300, 2.5); np.clip(x, None, v); m.clip(max=2)
np.clip(m, 0, 1, out=m); np.round(m / 3, 1); np.around(m, -1); m.round(); np.where(m > 1, m, 0.5)
np.where(x > 0, 1, 2); np.where(v > 1)[0]; np.searchsorted([0, 2], m); abs(v).cumsum().searchsorted(x, 'right')
np.digitize(v, [0, 2]); np.array_equal(v, m[0]); np.isclose(m, 2.0); np.allclose(v, v); np.polyval(v, x)
np.insert(v, 1, 2.5); np.pad(v, 1); np.isin(m, [2, 3]); np.sort(v); np.average(v, weights=m[1]); np.ptp(v)
np.trace(m); m.trace(); np.einsum('ij,j->i', m, v); np.einsum('i,j->ji', v, v); np.r_[x, v]; v.sort()
np.digitize(v, [2, 0]); np.clip(m, max=2); np.array(m, order='C'); np.add.at(m, 0, 1); np.put(m, 0, 7)
(m.T * 1).ravel('K'); np.clip(m.T, 0, 9).ravel('K'); np.where(m.T > 1, m.T, 0).ravel('K'); m.T.copy().ravel('K')
m.T.round().ravel('K'); (m.T + np.ones((3, 2))).ravel('K'); np.diff(m.T, 1, 0).ravel('K')
np.linalg.det(m[:, :2] * 1.0); np.add.reduce(m); np.maximum(m, 2, where=True); m.tobytes(); f'{x:.1f}'
"""
EXPRESSIONS = re.split(r"; |\n", CALLS.strip())


class AtOnePoint(Run):
    """Keeps numbers traced, and settles each to what it is at one point."""

    def __init__(self, point, is_symbolic):
        super().__init__(Rules(has_stand_ins=True))
        self.point, self.is_symbolic = point, is_symbolic

    def choose(self, options):
        raise AssertionError("Nothing is drawn.")

    def settle(self, value, max_pieces=0):
        return evaluate([value], self.point)[0]

    def ends(self, value):
        return (self.settle(value),) * 2


def outcome(expression, matrix, numpy):
    """Describe a result, and how both it and the matrix look after the matrix is written to."""

    def described(value):
        value = settled(value)
        numbers = (
            value
            if isinstance(value, str | bytes | None)
            else np.array(value, float).round(4).tolist()
        )
        return type(value), str(getattr(value, "dtype", "")), numbers

    try:
        result = eval(expression, {"np": numpy, "m": matrix, "v": matrix[0], "x": matrix[0, 0]})
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)
    before = described(result), described(matrix)
    matrix[...] = 5
    return before, described(result)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64, np.int8])
def test_traced_arrays_behave_as_real_ones(kind, is_symbolic):
    numbers = np.array([[3, -1.5, 2], [0.25, 40, 1]]).astype(kind)
    anything = distributions.anything(not is_float(kind))
    point = {input_of("draw", f"m{at}", kind, anything): n for at, n in enumerate(numbers.flat)}
    for expression in EXPRESSIONS:
        expected = outcome(expression, numbers.copy(), np)
        with running(AtOnePoint(point, is_symbolic)):
            found = outcome(expression, traced_array(point, (2, 3), kind), stand_in_for(np))
        assert found == expected, expression


def test_every_rule_is_tried():
    spelt = set(re.findall(r"(np\.(?:linalg\.)?|\.)(\w+)\(", CALLS))
    for function in functions_with_rules():
        prefixes = ["."] if isinstance(function, str) else ["np.", "np.linalg."]
        name = getattr(function, "__name__", function)
        assert any((prefix, name) in spelt for prefix in prefixes), name


@pytest.mark.parametrize("expression", ["m.view()", "np.real_if_close(m)[:1].view()"])
def test_a_function_with_no_rule_may_give_no_view_of_an_array(expression):
    point = {input_of("draw", "m", np.float64, distributions.anything(False)): np.float64(2)}
    with running(AtOnePoint(point, False)), pytest.raises(Untraceable, match="cannot follow"):
        eval(expression, {"np": np, "m": traced_array(point, (1,), float)})
