"""Check every lane of a vector environment, as a single wrapper checks its one."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gymnasium.vector import VectorEnv

from shieldc_runtime import attach
from shieldc_runtime.errors import ModelMismatchError
from shieldc_runtime.labelling import LabelFn
from shieldc_runtime.shield import Shield
from shieldc_runtime.vector.lanes import in_lane


def check_lanes(shield: Shield, envs: VectorEnv[Any, Any, Any], label_fn: LabelFn | None) -> None:
    attach.check_wrappers(shield, envs, expected=[])
    for lane, env in enumerate(_lanes(envs.unwrapped)):
        try:
            attach.check_environment(shield, env, label_fn)
        except ModelMismatchError as error:
            raise in_lane(lane, error) from None


def _lanes(base: Any) -> Iterator[Any]:
    if hasattr(base, "envs"):
        yield from base.envs
        return
    # Lanes in other processes cannot be reached, and their wrappers may not pickle. So each is
    # made again here, and given the live lane's table and map.
    live: dict[str, Any] = {}
    for lane, make in enumerate(getattr(base, "env_fns", ())):
        with closing(make()) as twin:
            for name in ("P", "desc"):
                if name not in live:
                    live[name] = _fetch(base, name, getattr(twin.unwrapped, name, None))
                if live[name] is not None:
                    vars(twin.unwrapped)[name] = live[name][lane]
            yield twin


def _fetch(base: Any, name: str, sample: Any) -> Any:
    """A worker dies if asked for what it lacks or cannot pickle."""
    try:
        pickle.dumps(sample)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    if sample is None or not all(base.call("has_wrapper_attr", name)):
        return None
    return base.get_attr(name)
