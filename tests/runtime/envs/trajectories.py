"""Holds `VectorShield` to the single wrappers."""

from functools import partial

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from shieldc_runtime import (
    PostposedLTLShield,
    PreemptiveLTLShield,
    VectorShield,
    random_safe,
)

LANES = 3


def present(infos):
    """Each value for the lanes that have it; the others hold filler."""
    return {
        key: present(value) if isinstance(value, dict) else value[infos[f"_{key}"]].tolist()
        for key, value in infos.items()
        if key[0] != "_"
    }


def assert_same_trajectories(make, shield, vector, autoreset, mode, steps=40, **options):
    """`VectorShield` around the lanes, against a single wrapper in each lane."""
    randomised = mode == "random"

    def single(lane):
        if mode == "preemptive":
            return PreemptiveLTLShield(make(), shield, **options)
        return PostposedLTLShield(
            make(), shield, random_safe(lane) if randomised else None, **options
        )

    expected = SyncVectorEnv(
        [partial(single, lane) for lane in range(LANES)], autoreset_mode=autoreset
    )
    actual = VectorShield(
        vector([make] * LANES, autoreset_mode=autoreset),
        shield,
        "postposed" if randomised else mode,
        [random_safe(lane) for lane in range(LANES)] if randomised else None,
        **options,
    )

    def both(call):
        ours, theirs = call(actual), call(expected)
        for each in (theirs[0], theirs[-1]):  # A lane that will reset allows everything.
            if isinstance(each, dict) and "action_mask" in each:
                masks = each["action_mask"]
                masks[~masks.any(axis=1) & each.get("_action_mask", True)] = 1
        assert data_equivalence(ours[:-1], theirs[:-1], exact=True)
        np.testing.assert_equal(present(ours[-1]), present(theirs[-1]))
        assert ours[0] in actual.observation_space
        return ours

    assert actual.observation_space == expected.observation_space
    both(lambda envs: envs.reset(seed=1))
    random, endings = np.random.default_rng(0), 0
    for _ in range(steps):
        scores = random.random((LANES, shield.n_actions))
        actions = (scores + (mode == "preemptive") * actual.action_masks()).argmax(axis=1)
        _, _, terminated, truncated, _ = both(lambda envs, actions=actions: envs.step(actions))
        done = terminated | truncated
        endings += done.sum()
        if autoreset is AutoresetMode.DISABLED and done.any():
            both(lambda envs, done=done: envs.reset(options={"reset_mask": done}))
    actual.close()
    assert endings > 0
