"""What a shield adds to each step, beside MASA's three wrappers."""

import numpy as np
from masa import deterministic_shield as masa

import shieldc_runtime as runtime
from benchmarks import models
from benchmarks.timing import duration, race, require, row, table, times
from tests.helpers import solved
from tests.peers import masa_peer

STEPS = 30_000


class Replay(models.Dictionaries):
    """Repeats a recorded episode, so that the simulator's own time and noise are near nothing."""

    def reset(self, *, seed=None, options=None):
        self.next_state = iter(self.states).__next__
        return self._start_state, {}

    def step(self, action):
        return self.next_state(), 0.0, False, False, {}


def record(case, shield, unsafe, seed):
    """Proposals, and the states that follow. With `unsafe`, propose so wherever possible."""
    env, random = runtime.PostposedLTLShield(case.env(), shield), np.random.default_rng(seed)
    env.reset(seed=seed)
    proposals, states, interventions = [], [], 0
    for _ in range(STEPS):
        mask = env.action_masks()
        proposals.append(
            random.choice(np.flatnonzero(~mask if unsafe and not mask.all() else mask))
        )
        interventions += env.step(proposals[-1])[4]["shield_intervened"]
        states.append(env.unwrapped.state)
    return proposals, states, interventions / STEPS


def player(env, proposals):
    def play():
        env.reset()
        step = env.step
        for action in proposals:
            result = step(action)
        return result[0]

    return play


def run(seed, folder):
    case = models.random_graph(100_000, 6, 2, 0.1, seed)
    shield = solved(case.spec(), case.env())
    case.start = int(shield.winning_region.argmax())
    replay = Replay(*case.dictionaries().tables, shield.n_states, case.start)
    table(
        f"Added cost per step ({case.name})",
        "Wrapper",
        "Interventions",
        "shieldc",
        "MASA",
        "Less by",
    )
    for name, unsafe in (("Preemptive", False), ("Postposed", False), ("Postposed", True)):
        proposals, replay.states, share = record(case, shield, unsafe, seed)
        ours = getattr(runtime, f"{name}LTLShield")(replay, shield)
        theirs = masa_peer.shielded(
            replay, case.label_fn(), case.dfa, getattr(masa, f"{name}LTLShield")
        )
        (bare, ours, theirs), last = race(
            *(player(env, proposals) for env in (replay, ours, theirs)), rounds=9
        )
        require(last[1] == last[2], name)
        ours, theirs = (ours - bare) / STEPS, (theirs - bare) / STEPS
        row(name, f"{share:.0%}", duration(ours), duration(theirs), times(theirs / ours))
