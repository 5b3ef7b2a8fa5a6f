"""Compare an environment's spaces, table, map and labels with those of a shield."""

from typing import Any

import numpy as np

from shieldc_runtime.artifact.hashing import dynamics_hashes
from shieldc_runtime.core import rows
from shieldc_runtime.core.errors import ArgumentError, ModelError, ModelMismatchError
from shieldc_runtime.core.model import LabelFn, Model, classify
from shieldc_runtime.core.records import Floats
from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.core.ties import TableTie, Ties
from shieldc_runtime.envs.effects import Environment
from shieldc_runtime.envs.readers import read_table
from shieldc_runtime.shield import Shield
from shieldc_runtime.tables import read_tiles
from shieldc_runtime.ties.checks import OTHER_ENVIRONMENT


def check_table(model: Model, tie: TableTie, env: Environment, *, probabilities: bool) -> None:
    """Raise if the environment exposes a table that does not fit the model as `tie` says."""
    if tie.rule == "none":
        return
    size = model.dynamics.n_states if tie.shares_numbers else None
    try:
        table = read_table(env, size, model.blank if tie.shares_numbers else None)
    except ModelError as error:
        if tie.rule != "inside":
            raise ModelMismatchError(f"{OTHER_ENVIRONMENT}: {error}") from error
        return  # Something that only has a table's name; the model came from elsewhere.
    if table is None and probabilities and tie.rule == "own" and model.claims_all_endings:
        raise ModelMismatchError(
            f"{OTHER_ENVIRONMENT}: it has no table, so its probabilities cannot be compared."
        )
    if table is None:
        return
    if tie.hashes is None:
        _check_inside(model, table)
        if probabilities:
            _check_probabilities(model, table)
        return
    hashes = dynamics_hashes(table)
    used = {"support": True, "rewards": model.reads_reward, "probabilities": probabilities}
    for part, matters in used.items():
        if matters and hashes.get(part) != tie.hashes.get(part):
            raise ModelMismatchError(f"{OTHER_ENVIRONMENT}: its table differs in its {part}.")


def check_labels(shield: Shield, label_fn: LabelFn) -> None:
    """Raise unless `label_fn` gives the shield's labels in each state that play can reach."""
    model, labelling = shield.model, shield.model.labelling
    if not model.states.has_users_numbers:
        raise ArgumentError(
            "label_fn= cannot be compared, as shieldc numbers this shield's states."
        )
    # No episode can be in any other state, and a search has not labelled those.
    in_play = ~model.dynamics.dead_ends()
    in_play[model.table.targets] = True
    states = np.flatnonzero(in_play)
    codes, results = classify(map(label_fn, states.tolist()))
    pairs = codes.astype(np.int64) * len(labelling.letters) + labelling.of_state[states]
    for at in np.sort(np.unique(pairs, return_index=True)[1]):
        state = states[at]
        given, stored = results[codes[at]], labelling.sets[labelling.of_state[state]]
        if not stored.difference(shield.ties.labels.declared) <= given <= stored:
            raise ModelMismatchError(
                f"label_fn gives {sorted(given)} in {model.states.name(state)}, but the "
                f"shield was compiled with the labels {sorted(stored)}."
            )


def _check_inside(model: Model, table: Dynamics) -> None:
    stored = model.table
    if (table.n_states, table.n_actions) != (stored.n_states, stored.n_actions):
        raise ModelMismatchError(f"{OTHER_ENVIRONMENT}: it has {table}, not {stored}.")
    compared = ["indptr", "targets", "terminated", *(["rewards"] if model.reads_reward else [])]
    if model.signals is None and all(
        np.array_equal(getattr(table, name), getattr(stored, name)) for name in compared
    ):
        return
    enabled = stored.enabled().ravel()
    lost = enabled & ~table.enabled().ravel()
    if lost.any():
        choice = stored.name_choice(int(lost.argmax()))
        raise ModelMismatchError(f"{OTHER_ENVIRONMENT}: {choice} is disabled in it.")
    for choices, targets, rewards, ends in map(table.steps_in, table.blocks()):
        seen = choices, targets, _as_signals(model, rewards), ends
        # The shield never allows a choice that its model disables, whatever that choice does.
        outside = (model.match(*seen) < 0) & enabled[seen[0]]
        if outside.any():
            lead = "The environment's table does not lie inside the shield's model"
            first_outside: list[Any] = [c if c is None else c[outside.argmax()] for c in seen]
            raise model.mismatch(lead, *first_outside)


def _as_signals(model: Model, rewards: Floats | None) -> Floats | None:
    """Return a table's rewards as the model compares them, or None if they cannot be."""
    if model.signals is None or rewards is None:
        return rewards
    return None if model.signals.info else model.signals.codes(rewards, {})


def _check_probabilities(model: Model, table: Dynamics) -> None:
    """Raise unless a table that lies inside the model also has the model's probabilities."""
    stored = model.table
    if dynamics_hashes(table) == dynamics_hashes(stored):
        return

    def masses(dynamics: Dynamics, first: int, stop: int) -> Floats:
        """Return the probability of each stored outcome, merging those alike in the table."""
        choices, targets, rewards, ends = dynamics.steps_in(block := dynamics.block(first, stop))
        coded = _as_signals(model, None if table.rewards is None else rewards)
        rewards = coded if coded is None or dynamics is table else rewards
        ends = None if table.terminated is None else ends
        outcomes = model.match(choices, targets, rewards, ends)
        assert dynamics.probabilities is not None
        weights = dynamics.probabilities[block.outcomes]
        shares = weights / np.bincount(choices - first, weights)[choices - first]
        begin, end = stored.indptr[first], stored.indptr[stop]
        found = outcomes >= 0
        return np.bincount(outcomes[found] - begin, shares[found], end - begin).astype(float)

    for first, stop in rows.blocks(stored.indptr):
        real, modelled = masses(table, first, stop), masses(stored, first, stop)
        differs = ~np.isclose(real, modelled, rtol=1e-12, atol=1e-15 * model.claims_all_endings)
        if differs.any():
            at = int(differs.argmax())
            outcome = at + int(stored.indptr[first])
            raise ModelMismatchError(
                f"A risk bound holds for its own probabilities only. In the environment, "
                f"{stored.name_choice(rows.row_of(stored.indptr, outcome))} leads to state "
                f"{stored.targets[outcome]} with probability {real[at]}, not {modelled[at]}."
            )


def check_tiles(ties: Ties, env: Environment, labels_are_compared: bool) -> None:
    """Raise if the environment's map differs from the stored one where labels may read it."""
    stored = ties.tiles
    unchecked_method = ties.labels.read_environment and not labels_are_compared
    if stored is None or not (ties.labels.tiles or unchecked_method):
        return
    if getattr(env.unwrapped, "desc", None) is None:
        return
    tiles = read_tiles(env.unwrapped, stored.size)
    if tiles is None:
        raise ModelMismatchError(f"{OTHER_ENVIRONMENT}: its map has another size.")
    for state in (tiles.ravel() != stored.ravel()).nonzero()[0].tolist():
        old, new = chr(stored.flat[state]), chr(tiles.flat[state])
        difference = f"{OTHER_ENVIRONMENT}: the tile of state {state} is {new!r}, not {old!r}"
        for label, read in ties.labels.tiles.items():
            if (old in read) != (new in read):
                raise ModelMismatchError(f"{difference}, which changes the label {label!r}.")
        if unchecked_method:
            raise ModelMismatchError(f"{difference}. Pass label_fn= to have the labels compared.")
