"""Decide whether a formula with an unbounded F or U is a safety property all the same.

The clauses of `Obligations` are the states of a generalised Büchi automaton: a run satisfies the
formula if no eventuality is put off for ever. Following just the clauses that can be satisfied
gives the monitor of the formula's bad prefixes. The formula is a safety property if every run that
breaks it has one.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import numpy as np

from shieldc import limits
from shieldc.spec.formula import Formula, FormulaError
from shieldc.spec.obligations import PUT_OFF, Clause, Obligations, State
from shieldc.text import shortened
from shieldc_runtime.core.records import Bools, Ints

T = TypeVar("T", bound=Hashable)


def satisfiable_clauses(obligations: Obligations, n_letters: int) -> frozenset[Clause]:
    """Return the clauses in reach that some infinite run satisfies."""

    def successors(clause: Clause) -> State:
        return State().union(*(obligations.step(State([clause]), at) for at in range(n_letters)))

    return _fair(obligations.initial, successors, lambda clause: clause)


def breaks_unseen(negation: Obligations, transitions: Ints, accepting: Bools) -> bool:
    """Tell whether some run satisfies `negation`, though this monitor never sees a violation."""
    moves = transitions.tolist()

    def successors(pair: tuple[int, Clause]) -> set[tuple[int, Clause]]:
        return {
            (after, clause)
            for letter, after in enumerate(moves[pair[0]])
            if not accepting[after]
            for clause in negation.step(State([pair[1]]), letter)
        }

    return bool(_fair([(0, c) for c in negation.initial], successors, lambda pair: pair[1]))


def _fair(
    starts: Iterable[T], successors: Callable[[T], Iterable[T]], clause_of: Callable[[T], Clause]
) -> frozenset[T]:
    """Return the nodes in reach that lead to a cycle on which nothing is put off throughout."""
    from scipy.sparse import coo_array, csgraph  # It is slow to import.

    nodes, edges = list(starts), []
    number = {node: at for at, node in enumerate(nodes)}
    for source, node in enumerate(nodes):
        for target in successors(node):
            if number.setdefault(target, len(nodes)) == len(nodes):
                nodes.append(target)
            edges.append((source, number[target]))
        if len(nodes) > 10 * limits.MONITOR_STATES:
            raise FormulaError("it is too large to tell whether it is a safety property. Use W.")
    sources, targets = np.array(edges, np.int32).reshape(-1, 2).T
    backwards = coo_array((np.ones(len(edges)), (targets, sources)), (len(nodes),) * 2).tocsr()
    component = csgraph.connected_components(backwards, connection="strong")[1]
    always_put_off: dict[int, set[int]] = {}
    for at in np.unique(sources[component[sources] == component[targets]]).tolist():
        terms = {window.term for window in clause_of(nodes[at]) if window.operator == PUT_OFF}
        always_put_off[component[at]] = always_put_off.get(component[at], terms) & terms
    goals = np.flatnonzero(np.isin(component, [c for c, ts in always_put_off.items() if not ts]))
    if not len(goals):
        return frozenset()
    distances = csgraph.dijkstra(backwards, indices=goals, min_only=True)
    return frozenset(nodes[at] for at in np.flatnonzero(distances < np.inf))


def not_safety(formula: Formula, negated: bool) -> str:
    """Say why no shield enforces a formula that has this part, and what to write instead."""
    operand = formula.operands[0 if formula.operator in "MW" else -1]
    awaited = shortened(f"{'!' * negated}{operand.text(nested=True)}".removeprefix("!!"))
    how = "is negated here (by !, or on the left of ->), so it " if negated else ""
    remedy = f"Give it a bound, as in F[0:10] {awaited}."
    if formula.operator == "U":
        weak = shortened(Formula("W", formula.operands).text())
        remedy = f"Use W in place of U, as in {weak}, and for a deadline add F[0:10] {awaited}."
    if formula.operator == "G":
        remedy += " If you wrote G a -> b, you may mean G(a -> b)."
    return (
        f"{shortened(formula.text())!r} {how}needs an unbounded F or U, and the formula is not a "
        "safety property: a run can break it without any step at which that is certain, so no "
        f"shield can enforce it. {remedy}"
    )
