"""Explore by one route alone, and compare what two routes have found."""

from math import isclose

import pytest

from benchmarks.specs import solved
from shieldc.sources.explore import routes


def by_route(route, spec, env=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "FIRST_RUNS", {"replay": 10**12, "program": 0}[route])
        return solved(spec, env)


def are_alike(first, second):
    """The same states, starts, labels, outcomes and masks, whatever their numbers."""
    (rows, *rest), (other_rows, *other_rest) = map(_by_key, (first, second))
    return (
        rest == other_rest
        and rows.keys() == other_rows.keys()
        and all(isclose(chance, other_rows[at], abs_tol=1e-12) for at, chance in rows.items())
    )


def _by_key(shield):
    model, table = shield.model, shield.model.dynamics
    keys, rows = model.states.identities or range(shield.n_states), {}
    for choice in range(len(table.indptr) - 1):
        state, action = divmod(choice, table.n_actions)
        for at in range(*table.indptr[choice : choice + 2]):
            signal = None if table.rewards is None else table.rewards[at]
            outcome = keys[state], action, keys[table.targets[at]], table.terminated[at], signal
            rows[outcome] = 1 if table.probabilities is None else table.probabilities[at]
    masks = shield.safe_actions.reshape(-1, shield.n_states, shield.n_actions)
    letters = model.labelling.letters
    of_states = {
        key: (letters[model.labelling.of_state[state]], masks[:, state].tolist())
        for state, key in enumerate(keys)
    }
    return rows, of_states, {keys[state] for state in model.starts}
