"""What a shield adds to each step, beside MASA's three wrappers."""

import gymnasium as gym
import numpy as np
from masa import deterministic_shield as masa

import shieldc_runtime as runtime
from benchmarks import models
from benchmarks.peers import masa_peer
from benchmarks.specs import solved
from benchmarks.timing import duration, race, require, row, table, times

STEPS, LANES = 30_000, 1024


class Replay(models.Dictionaries):
    """Repeats a recorded episode, so that the simulator's own time and noise are near nothing."""

    def reset(self, *, seed=None, options=None):
        self.next_state = iter(self.states).__next__
        return self._start_state, {}

    def step(self, action):
        return self.next_state(), 0.0, False, False, {}


def record(case, shield, unsafe, seed, **options):
    """Proposals, and the states that follow. With `unsafe`, propose so wherever possible."""
    env, random = (
        runtime.PostposedLTLShield(case.env(), shield, **options),
        np.random.default_rng(seed),
    )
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
    case = models.roaming(150_000, 5, 0.03, seed)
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
    masa_step = np.inf
    scores = np.arange(shield.n_actions, dtype=float)
    for name, unsafe, replacement in [
        ("Preemptive", False, ()),
        ("Postposed", False, ()),
        ("Postposed", True, ()),
        ("Postposed", True, ("highest_score", lambda state: scores)),
    ]:
        our_options, their_options = (
            {"replacement": getattr(package, replacement[0])(replacement[1])} if replacement else {}
            for package in (runtime, masa)
        )
        proposals, replay.states, share = record(case, shield, unsafe, seed, **our_options)
        ours = getattr(runtime, f"{name}LTLShield")(
            replay, shield, check_model=False, **our_options
        )
        wrapper = getattr(masa, f"{name}LTLShield")
        theirs = masa_peer.shielded(replay, case.label_fn(), case.dfa, wrapper, **their_options)
        (bare, ours, theirs), last = race(
            *(player(env, proposals) for env in (replay, ours, theirs)), rounds=9
        )
        require(last[1] == last[2], name)
        ours, theirs = (ours - bare) / STEPS, (theirs - bare) / STEPS
        masa_step = min(masa_step, theirs)
        row(
            f"{name}, `{replacement[0]}`" if replacement else name,
            f"{share:.0%}",
            duration(ours),
            duration(theirs),
            times(theirs / ours),
        )
    vector(case, shield, masa_step, seed)


class ReplayLanes(gym.vector.VectorEnv):
    """Repeats recorded batches of observations."""

    def __init__(self, recorded, first, batches):
        self.first, self.batches, self.num_envs = first, batches, recorded.num_envs
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(recorded, name))
            setattr(self, f"single_{name}", getattr(recorded, f"single_{name}"))

    def reset(self, *, seed=None, options=None):
        self.next_batch = iter(self.batches).__next__
        return self.first, {}

    def step(self, actions):
        return self.next_batch()


def recorded_lanes(case, shield, mode, seed):
    random = np.random.default_rng(seed)
    real = gym.vector.SyncVectorEnv([case.env] * LANES)
    envs = runtime.VectorShield(real, shield, mode, observation="unchanged")
    first, proposals, batches = envs.reset(seed=seed)[0], [], []
    for _ in range(200):
        scores = random.random((LANES, shield.n_actions))
        proposals.append((scores + (mode == "preemptive") * envs.action_masks()).argmax(axis=1))
        batches.append((*envs.step(proposals[-1])[:4], {}))
    return ReplayLanes(real, first, batches), proposals


def vector(case, shield, masa_step, seed):
    table(
        f"`VectorShield`, {LANES:,} lanes",
        "Mode",
        "Added per lane-step",
        "MASA per step",
        "Less by",
    )
    for mode in ("preemptive", "postposed"):
        replay, proposals = recorded_lanes(case, shield, mode, seed)
        shielded = runtime.VectorShield(replay, shield, mode, check_model=False)
        (bare, ours), last = race(player(replay, proposals), player(shielded, proposals), rounds=9)
        require(np.array_equal(last[0], last[1] % shield.n_states), mode)
        added = (ours - bare) / len(proposals) / LANES
        row(mode, duration(added), duration(masa_step), times(masa_step / added))
