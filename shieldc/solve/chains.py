"""Find the risk of each state of a Markov chain, which is what a fixed policy leaves."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shieldc.kernels.threads import interruptibly
from shieldc_runtime.core.records import Floats, Ints

SMALL = 1000  # states

_REFINEMENTS, _ITERATIONS = 8, 150
_MAX_FACTORING = 1e12  # operations, by the chain's bandwidth, which is a generous estimate
_ALWAYS_FACTORED = 1e9


class Chain(NamedTuple):
    """Stands for x = gained + chances @ x, where a state's chances and `leaving` sum to 1."""

    sources: Ints
    targets: Ints
    chances: Floats
    leaving: Floats  # by state
    gained: Floats  # by state


def solve_chain(chain: Chain) -> Floats:
    """Return the solution, capped at 1. It is 1 where none is found, and the caller checks it."""
    with np.errstate(all="ignore"):
        solution = _eliminated(chain) if len(chain.gained) <= SMALL else _refined(chain)
    return np.fmin(solution, 1.0)


def _eliminated(chain: Chain) -> Floats:
    """Eliminate one state after another.

    Nothing is subtracted, so it stays accurate however rarely the chain is left. And unlike
    LAPACK it gives the same bits on every machine.
    """
    leaving, gained = chain.leaving.copy(), chain.gained.copy()
    matrix, exits, solution = np.zeros((len(gained),) * 2), *np.empty((2, len(gained)))
    np.add.at(matrix, (chain.sources, chain.targets), chain.chances)
    for state in reversed(range(len(matrix))):
        exits[state] = leaving[state] + matrix[state, :state].sum()
        sources = np.flatnonzero(matrix[:state, state])
        shares = matrix[sources, state] / exits[state]
        matrix[sources, :state] += shares[:, None] * matrix[state, :state]
        leaving[sources] += shares * leaving[state]
        gained[sources] += shares * gained[state]
    for state in range(len(matrix)):
        onward = (matrix[state, :state] * solution[:state]).sum()
        solution[state] = (gained[state] + onward) / exits[state]
    result: Floats = solution
    return result


def _refined(chain: Chain) -> Floats:
    """Solve by sparse linear algebra, and correct the solution until its last bits are right."""
    from scipy import sparse  # It is slow to import.

    sources, targets, chances, leaving, gained = chain
    size = len(gained)
    matrix = sparse.diags_array(leaving + np.bincount(sources, chances, size))
    matrix = (matrix - sparse.coo_array((chances, (sources, targets)), (size, size))).tocsr()
    solve, solution = _solver(matrix, gained), np.zeros(size)
    for _ in range(_REFINEMENTS if solve else 0):
        # Differences of neighbours lose nothing to cancellation, as `matrix @ solution` would.
        flows = np.bincount(sources, chances * (solution[targets] - solution[sources]), size)
        correction = solve(gained - leaving * solution + flows)  # type: ignore[misc]
        solution += correction
        if (np.abs(correction) <= 2.0**-51 * solution).all():
            break
    return solution if solve else np.ones(size)


def _solver(matrix: Any, gained: Floats) -> Callable[[Floats], Floats] | None:
    """Factor a matrix, unless it would fill in. That is where iterating is quick."""
    from scipy.sparse import csgraph, linalg

    def iterated(right: Floats) -> tuple[Floats, int]:
        scale = np.abs(right).max() or 1.0
        found, failure = linalg.bicgstab(matrix, right / scale, rtol=1e-7, maxiter=_ITERATIONS)
        return found * scale, failure

    linked = (matrix + matrix.T).tocsr()
    place = csgraph.reverse_cuthill_mckee(linked, symmetric_mode=True).argsort()
    widths = place - np.minimum.reduceat(place[linked.indices], linked.indptr[:-1])
    work = np.square(widths, dtype=float).sum()
    if work > _ALWAYS_FACTORED and not iterated(gained)[1]:
        return lambda right: iterated(right)[0]
    if work > _MAX_FACTORING:
        return None
    # The diagonal dominates, so it needs no pivoting.
    options = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0.0,
        "options": {"SymmetricMode": True},
    }
    try:
        return interruptibly(partial(linalg.splu, matrix.tocsc(), **options)).solve  # type: ignore[no-any-return]
    except RuntimeError:  # It is left so rarely that it seems singular.
        return None
