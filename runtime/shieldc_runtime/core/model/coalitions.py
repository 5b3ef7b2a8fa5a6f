"""Turn the model of a game into that of a coalition: what the other agents do is an outcome."""

from math import prod

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.actions import Team
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.successors import Dynamics


def for_coalition(
    game: Dynamics, team: Team, legal: list[Bools] | None
) -> tuple[Dynamics, Ints | None]:
    """Return the coalition's table and, for each outcome, what outsiders can do to cause it.

    `game` is over the joint actions of all agents. `legal` says, for each agent, which actions it
    may take in each state; without it, those that have an outcome. A choice is disabled unless the
    table says what follows it whatever the outsiders may do. With outsiders there are no
    probabilities.
    """
    if legal is None and not team.outsiders:
        return game, None
    order = 0, *(1 + at for at in (*team.members, *team.outsiders))
    n_own = prod(team.sizes[at] for at in team.members)

    def by_side(values: Bools | Ints) -> Ints:
        """Lay the game's choices out as [state, the coalition's action, the outsiders' action]."""
        arranged = values.reshape(-1, *team.sizes).transpose(order)
        return arranged.reshape(game.n_states, n_own, -1)  # type: ignore[return-value]

    choices = by_side(np.arange(len(game.indptr) - 1))
    lengths = np.diff(game.indptr)[choices]
    is_legal = lengths > 0
    if legal is not None:
        joint = np.ones((game.n_states, 1), bool)
        for own in legal:
            joint = (joint[:, :, None] & own[:, None, :]).reshape(game.n_states, -1)
        is_legal = by_side(joint) > 0
    is_legal_for_outsiders = is_legal.any(axis=1, keepdims=True)
    is_known = (is_legal & (lengths > 0) | ~is_legal_for_outsiders).all(axis=2, keepdims=True)
    lengths *= is_known & is_legal_for_outsiders

    outcomes = rows.spans(game.indptr[choices.ravel()], lengths.ravel())
    owners, outsider_actions = np.divmod(
        np.repeat(np.arange(lengths.size), lengths.ravel()), lengths.shape[2]
    )
    if team.outsiders:
        # Keep one of each outcome, in canonical order, so that `outsider_actions` stay aligned.
        keys = [c[outcomes] for c in (game.rewards, game.terminated) if c is not None]
        keys.append(owners * game.n_states + game.targets[outcomes])
        kept = np.lexsort(keys)
        is_first = np.ones(len(kept), bool)
        is_first[1:] = np.any([key[kept[1:]] != key[kept[:-1]] for key in keys], axis=0)
        outcomes, owners, outsider_actions = (
            each[kept[is_first]] for each in (outcomes, owners, outsider_actions)
        )
    columns = None if team.outsiders else game.probabilities, game.rewards, game.terminated
    table = Dynamics(
        game.n_states,
        n_own,
        rows.indptr_of(np.bincount(owners, minlength=game.n_states * n_own)),
        game.targets[outcomes],
        *(None if column is None else column[outcomes] for column in columns),
    )
    return table, outsider_actions.astype(np.int32) if team.outsiders else None
