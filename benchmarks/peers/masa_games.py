"""Games that MASA's coalition shield can load, and that shield."""

from itertools import product

import numpy as np
from gymnasium.spaces import Discrete
from masa.common.ltl import DFA, Atom
from masa.common.multi_agent import LabelledParallelEnv
from masa.deterministic_shield import CoalitionLTLShield
from masa.envs.multiagent.tabular_env import TabularParallelEnv

from benchmarks.models import grid


class Collisions(TabularParallelEnv):
    """Agents on a square grid, with four moves and a rest. All observe the state's number."""

    def __init__(self, side, count):
        super().__init__()
        self.possible_agents = [f"agent_{at}" for at in range(count)]
        self.cells = (side * side,) * count
        self._n_states = side ** (2 * count)
        self._spaces = Discrete(self._n_states), Discrete(5)
        corners = [0, side * side - 1, side - 1][:count]
        self._start_state = int(np.ravel_multi_index(corners, self.cells))
        moves = np.column_stack([grid(side, False)[..., 0], np.arange(side * side)])
        self._successor_states, self._transition_probs = {}, {}
        for state, places in enumerate(product(*map(range, self.cells))):
            targets = np.ravel_multi_index(np.ix_(*moves[list(places)]), self.cells).ravel()
            listed, columns = np.unique(targets, return_inverse=True)
            self._successor_states[state] = listed.tolist()
            for action, vector in enumerate(np.eye(len(listed))[columns]):
                self._transition_probs[state, action] = vector

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def labels(self, state):
        size, places = self.cells[0], set()
        for _ in self.cells:
            state, place = divmod(state, size)
            places.add(place)
        return {"crash"} if len(places) < len(self.cells) else set()

    def reset(self, seed=None, options=None):
        self.agents, self._state = list(self.possible_agents), self._start_state
        return self.observations_from_state(self._state), {agent: {} for agent in self.agents}

    def step(self, actions):
        chances = self._transition_probs[self._state, self.encode_joint_action(actions)]
        self._state = self._successor_states[self._state][chances.argmax()]
        no, infos = dict.fromkeys(self.agents, False), {agent: {} for agent in self.agents}
        return self.observations_from_state(self._state), dict.fromkeys(no, 0.0), no, no, infos


def shielded(game, label_fn, coalition, execution="centralised"):
    """MASA's shield against the label `crash`."""
    dfa = DFA([0, 1], 0, [1])
    dfa.add_edge(0, 1, Atom("crash"))
    labelled = LabelledParallelEnv(game, label_fn)
    return CoalitionLTLShield(labelled, coalition=coalition, dfa=dfa, execution=execution)
