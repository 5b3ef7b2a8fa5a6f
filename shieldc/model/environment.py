"""Make the environment that a spec is about."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import EnumType
from pathlib import Path
from typing import Any

import gymnasium as gym

from shieldc.model import user_code
from shieldc.spec import schema
from shieldc.spec.document import Spec, plain
from shieldc_runtime import ModelError
from shieldc_runtime.attach import discrete_size
from shieldc_runtime.binding import Binding
from shieldc_runtime.model import Model

EnvSource = gym.Env[Any, Any] | str | Callable[..., Any] | None

_GYMNASIUM_ID = re.compile(r"[^:]*|(?!.*\.py:)[\w.]+:[^:]*[-/][^:]*")


@dataclass(frozen=True)
class Subject:
    """A spec and its live environment."""

    spec: Spec
    env: gym.Env[Any, Any]
    n_actions: int
    origin: dict[str, Any]  # the entry point and its arguments

    def function(self, *place: str) -> Callable[..., Any] | None:
        """The function that the spec names at `place`, if it names one."""
        reference: Any = self.spec.fields
        for key in place:
            reference = getattr(reference, key)
        if reference is None:
            return None
        with self.blamed_on(*place):
            if is_method(reference):
                return user_code.attribute(self.env.unwrapped, reference[4:], "the environment")
            return user_code.resolve(reference, self.spec.folder)

    def landmarks(self, model: Model, binding: Binding) -> dict[str, Any]:
        """The grid's shape and the actions' names, where the environment shows them."""
        base, found = self.env.unwrapped, dict[str, Any]()
        n_cells = model.dynamics.n_states if model.keys is None else None
        shapes = [
            None if binding.tiles is None else binding.tiles.shape,
            getattr(base, "shape", None),
            (getattr(base, "_nrow", None), getattr(base, "_ncol", None)),
        ]
        for shape in shapes:
            match shape:
                case (int(rows), int(columns)) if rows * columns == n_cells:
                    found.setdefault("grid", [rows, columns])
        actions = getattr(base, "actions", None)
        if isinstance(actions, EnumType) and not binding.wrappers:
            names = {member.value: name for name, member in actions.__members__.items()}  # type: ignore[var-annotated]
            if all(action in names for action in range(self.n_actions)):
                found["action_names"] = [names[action] for action in range(self.n_actions)]
        return found

    def blamed_on(self, *place: str, doing: str | None = None) -> Any:
        return user_code.blamed_on(self.spec.problems, place, doing or place[-1])


def is_method(reference: object) -> bool:
    return isinstance(reference, str) and reference.startswith("env.") and ":" not in reference


@contextmanager
def open_subject(
    spec: Spec, env: EnvSource, env_kwargs: Mapping[str, Any] | None
) -> Iterator[Subject]:
    """Inside the block, the spec's modules import. An environment made here is closed after it."""
    section = spec.fields.env or schema.Env()
    if isinstance(env, gym.Env):
        if env_kwargs:
            raise spec.problems.fatal((), "env_kwargs needs an entry point, not an instance.")
        made_by = env.unwrapped.spec
        origin = _origin(made_by.id if made_by else type(env.unwrapped), made_by and made_by.kwargs)
        with user_code.importable(spec.folder, Path.cwd()):
            yield Subject(spec, env, _count_actions(spec, env), origin)
        return

    entry_point = section.entry_point if env is None else env
    if entry_point is None:
        raise spec.problems.fatal(
            ("env",), "no environment. Add `env: {entry_point: ...}`, or pass --env."
        )
    kwargs = {**(section.kwargs or {}), **(env_kwargs or {})}
    with user_code.importable(spec.folder, Path.cwd()):
        with user_code.blamed_on(spec.problems, ("env", "entry_point"), "making the environment"):
            made = _make(entry_point, kwargs, spec.folder if env is None else Path.cwd())
        try:
            yield Subject(spec, made, _count_actions(spec, made), _origin(entry_point, kwargs))
        finally:
            with user_code.blamed_on(spec.problems, ("env",), "closing the environment"):
                made.close()


def _make(entry_point: Any, kwargs: dict[str, Any], folder: Path) -> gym.Env[Any, Any]:
    if isinstance(entry_point, str) and _GYMNASIUM_ID.fullmatch(entry_point):
        if entry_point.endswith(".py"):
            raise ModelError(f"name the class or function too, as in {entry_point}:MyEnv.")
        try:
            env = gym.make(entry_point, **kwargs)
        except gym.error.UnregisteredEnv as error:
            hint = (
                ""
                if ":" in entry_point
                else f" If a package registers it, write package:{entry_point}."
            )
            raise ModelError(f"{str(error).strip()}{hint}") from error
        maker: Any = type(env.unwrapped)
    else:
        maker = user_code.resolve(entry_point, folder)
        env = maker(**kwargs)
    _check_switches(maker, kwargs)
    if not isinstance(env, gym.Env):
        raise ModelError(f"the entry point gave a {type(env).__name__}, not a gymnasium.Env.")
    return env


def _check_switches(maker: Any, kwargs: dict[str, Any]) -> None:
    """In YAML 1.2, `no` and `off` are text, and Python takes any text for true."""
    for name, value in kwargs.items():
        if isinstance(value, str) and value.lower() in ("yes", "no", "on", "off", "false"):
            parameter = inspect.signature(maker).parameters.get(name)
            if parameter and (
                type(parameter.default) is bool or parameter.annotation in (bool, "bool")
            ):
                raise ModelError(f"{name} takes true or false, but {value!r} is text.")


def _count_actions(spec: Spec, env: gym.Env[Any, Any]) -> int:
    space = getattr(env, "action_space", None)
    n_actions = discrete_size(space)
    if n_actions is None:
        raise spec.problems.fatal(
            ("env",), f"the action space must be a zero-based Discrete, not {space}."
        )
    return n_actions


def _origin(entry_point: Any, kwargs: Any) -> dict[str, Any]:
    return {"entry_point": plain(entry_point), "kwargs": plain(kwargs or {})}
