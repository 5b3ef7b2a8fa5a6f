"""Try the simulator out, so that what the shield's wrappers would refuse later is known now."""

from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from random import Random
from typing import Any

import numpy as np

from shieldc.simulator.environment import Environment
from shieldc.sources.source import Source
from shieldc.sources.wrappers import WrapperWatch
from shieldc.text import listed
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.ties import Dependencies
from shieldc_runtime.envs.effects import name_of
from shieldc_runtime.envs.games import first_moves
from shieldc_runtime.ties.checks import DependencyCheck
from shieldc_runtime.ties.reseeding import Reseeding

_STEPS, _RESETS = 500, 40
_FAR_SEED = 1 << 30  # No sample has had these.
_TOLERATED = 0.25  # the share of sampled starts that may raise, since they do so before any step


def play_at_random(environment: Environment, env: Any, watch: WrapperWatch) -> None:
    """Play a copy of the environment for a while, under `watch`."""
    random, actions, is_over = Random(0), environment.actions.as_single_agent, True
    for seed in range(_STEPS):
        if is_over:
            watch.run(partial(env.reset, seed=seed))
        action = actions.sample(random.randrange(actions.count), lambda _: random.random())
        is_over = any(watch.run(partial(methodcaller("step", action), env))[2:4])


def check_resets(source: Source, tied: Dependencies, wrappers: Sequence[object]) -> None:
    """Raise unless fresh resets give values that the search has followed."""
    env = source.environment.env
    layers, names = [env.unwrapped, *wrappers], list(map(name_of, wrappers))
    check = DependencyCheck(tied, layers, names, np.zeros(0, int), is_partial=False)
    uncovered, tried = list[ModelMismatchError](), 0
    for seed in range(_FAR_SEED, _FAR_SEED + _RESETS):
        try:
            state = source.read_state(env.reset(seed=seed)[0])
        except ModelMismatchError:
            continue  # The wrappers refuse a state that is unknown, and the summary warns of it.
        tried += 1
        try:
            check.check_reset(has_options=False)
            check.check_start(state, first_moves(env))
        except ModelMismatchError as error:
            uncovered.append(error)
    if len(uncovered) > _TOLERATED * tried:
        names = list(dict.fromkeys(name for error in uncovered for name in error.names))
        raise source.spec.problems.fatal(
            ("env",),
            f"{len(uncovered)} of {tried} further resets left {listed([f'`{n}`' for n in names])} "
            "as no start of the model has it, and `step` reads that. If it decides no state, label "
            f"or ending, add `may_vary: [{', '.join(names)}]`. If it is noise, sampled resets "
            "cannot show all of its values. Draw it in `step`, where it is used.",
        )


def check_seeding(source: Source, tied: Dependencies, wrappers: Sequence[object]) -> None:
    """Raise `ModelMismatchError` if `reset` gives every episode the same draws."""
    env = source.environment.env
    reseeding = Reseeding([env.unwrapped, *wrappers], tied.scope.names, tied.draws_globally)
    for seed in range(2):
        env.reset(seed=_FAR_SEED + seed)  # so that the generators have something to forget
        reseeding.around(env.reset)
