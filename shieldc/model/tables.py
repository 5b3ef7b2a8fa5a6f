"""The dynamics and the declared start states of an environment that has a table."""

from collections.abc import Mapping, Sequence

import numpy as np

from shieldc.model.environment import Subject
from shieldc_runtime import Dynamics, ModelError
from shieldc_runtime.attach import discrete_size
from shieldc_runtime.readers import read_p, read_table
from shieldc_runtime.records import Array


def read_dynamics(subject: Subject) -> Dynamics:
    spec, env = subject.spec, subject.env
    n_states = None
    if spec.fields.state_fn is None:
        space = getattr(env, "observation_space", None)
        n_states = discrete_size(space)
        if n_states is None:
            raise spec.problems.fatal(
                ("env",),
                f"the observation space is a {type(space).__name__}, not a zero-based Discrete. "
                "Add `state_fn` to turn an observation into a state, or use `explore`.",
            )
    model_fn = subject.function("model")
    with subject.blamed_on("model" if model_fn else "env", doing="reading the model"):
        table = read_table(env, n_states) if model_fn is None else model_fn(env)
        if table is None and model_fn is None:
            raise ModelError(
                "the environment exposes no transition table. Give one with `model`, or search "
                "a deterministic simulator with `explore`."
            )
        if not isinstance(table, Dynamics | Mapping | Sequence) or isinstance(table, str):
            raise ModelError(f"got a {type(table).__name__}, not a P-style table or a Dynamics.")
        if not isinstance(table, Dynamics):
            table = read_p(table, n_states, subject.n_actions)
        if table.n_actions != subject.n_actions or n_states not in (None, table.n_states):
            raise ModelError(
                f"it has {table.n_states} states and {table.n_actions} actions, but the spaces "
                f"are {env.observation_space} and {env.action_space}."
            )
    return table


def declared_starts(subject: Subject, n_states: int, renumbered: bool) -> Array:
    """From the spec, or else from the environment, if it numbers states as the model does."""
    base, starts = subject.env.unwrapped, subject.spec.fields.initial
    with subject.blamed_on("env" if starts is None else "initial", doing="reading the starts"):
        if starts is not None:
            found = np.array(starts, np.int64)
        elif renumbered:
            found = np.zeros(0, np.int64)
        elif (weights := getattr(base, "initial_state_distrib", None)) is not None:
            found = np.flatnonzero(weights)
        else:
            given = (getattr(base, name, None) for name in ("_start_states", "_start_state"))
            value = next((value for value in given if value is not None), ())
            found = np.array(list(value) if np.iterable(value) else [value], np.int64)
        stray = found[(found < 0) | (found >= n_states)]
        if stray.size:
            raise ModelError(f"there is no state {stray[0]}. States are 0 to {n_states - 1}.")
    return found
