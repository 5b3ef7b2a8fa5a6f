"""Make the environment that a spec is about."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import EnumType
from math import prod
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from shieldc import limits
from shieldc.simulator import user_code
from shieldc.spec import schema
from shieldc.spec.document import Spec, plain
from shieldc_runtime import ModelError
from shieldc_runtime.core.actions import Action, ActionCells, ActionParts, ActionSpace, Team
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.ties import Ties
from shieldc_runtime.envs.games import Game, JointEnv, is_game
from shieldc_runtime.envs.spaces import finite_actions

Function = Callable[..., Any]
EnvSource = gym.Env[Any, Any] | Game | str | Callable[..., Any] | None

_GYMNASIUM_ID = re.compile(r"[^:]*|(?!.*\.py:)[\w.]+:[^:]*[-/][^:]*")


class Functions(NamedTuple):
    """The user's functions that a spec names, imported."""

    model: Function | None
    state_fn: Function | None
    label_fn: Function | None
    transition_label_fn: Function | None
    key_fn: Function | None  # of `explore`; this and the next also work on copies
    simulator_label_fn: Function | None  # `explore.label_fn`
    given_simulator: list[Function]  # those that can read the simulator's attributes


class Environment(NamedTuple):
    """The live environment that a spec is about."""

    env: gym.Env[Any, Any]
    actions: ActionSpace
    functions: Functions
    origin: dict[str, object]  # the entry point and its arguments

    @property
    def n_actions(self) -> int:
        """How many actions the shield numbers."""
        return self.actions.count

    @property
    def team(self) -> Team | None:
        """The agents, if the environment is a game."""
        return self.actions.team

    @property
    def sent(self) -> Callable[[int], Action]:
        """The function from a number to the action that `env` takes for it."""
        return self.actions.as_single_agent.action


def display_hints(environment: Environment, model: Model, ties: Ties) -> dict[str, object]:
    """Return the grid's shape and the actions' names, where the environment shows them."""
    base, found = environment.env.unwrapped, dict[str, object]()
    n_cells = model.dynamics.n_states if model.states.has_users_numbers else None
    shapes = [
        None if ties.tiles is None else ties.tiles.shape,
        getattr(base, "shape", None),
        (getattr(base, "_nrow", None), getattr(base, "_ncol", None)),
    ]
    for shape in shapes:
        match shape:
            case (int(rows), int(columns)) if rows * columns == n_cells:
                found.setdefault("grid", [rows, columns])
    actions = getattr(base, "actions", None)
    if isinstance(actions, EnumType) and not (ties.wrappers.names or model.actions.parts):
        names = {member.value: name for name, member in actions.__members__.items()}  # type: ignore[var-annotated]
        if all(action in names for action in range(environment.n_actions)):
            found["action_names"] = [names[action] for action in range(environment.n_actions)]
    return found


def is_method(reference: object) -> bool:
    """Tell whether a spec names a function as `env.NAME`, a method of the environment."""
    return isinstance(reference, str) and reference.startswith("env.") and ":" not in reference


@contextmanager
def open_environment(
    spec: Spec, env: EnvSource, env_kwargs: Mapping[str, Any] | None
) -> Iterator[Environment]:
    """Make the spec's environment and import its functions. Close it afterwards if made here."""
    section = spec.fields.env or schema.Env()
    if isinstance(env, gym.Env) or is_game(env):
        if env_kwargs:
            raise spec.problems.fatal((), "env_kwargs needs an entry point, not an instance.")
        given: Any = env
        made_by = None if is_game(env) else given.unwrapped.spec
        name = made_by.id if made_by else type(given.unwrapped)
        with user_code.importable(spec.folder, Path.cwd()):
            yield _environment(spec, given, name, made_by and made_by.kwargs)
        return

    if not (env is None or isinstance(env, str) or callable(env)):
        raise spec.problems.fatal((), _not_an_environment(env))
    entry_point = section.entry_point if env is None else env
    if entry_point is None:
        raise spec.problems.fatal(
            ("env",), "no environment. Add `env: {entry_point: ...}`, or pass --env."
        )
    kwargs = {**(section.kwargs or {}), **(env_kwargs or {})}
    with user_code.importable(spec.folder, Path.cwd()):
        with user_code.blamed_on(spec, "env", "entry_point", doing="making the environment"):
            made = _make(entry_point, kwargs, spec.folder if env is None else Path.cwd())
        try:
            yield _environment(spec, made, entry_point, kwargs)
        finally:
            with user_code.blamed_on(spec, "env", doing="closing the environment"):
                made.close()


def _functions(spec: Spec, env: gym.Env[Any, Any]) -> Functions:
    found: list[Function | None] = []
    given_simulator = []
    places: list[tuple[str, ...]] = [(key,) for key in Functions._fields[:4]]
    places += [("explore", "key_fn"), ("explore", "label_fn")]
    for place in places:
        reference = getattr(spec.fields.explore if place[1:] else spec.fields, place[-1], None)
        function = None
        with user_code.blamed_on(spec, *place):
            if is_method(reference):
                function = user_code.attribute(env.unwrapped, str(reference)[4:], "the environment")
            elif reference is not None:
                function = user_code.resolve(reference, spec.folder)
        if function is not None and (is_method(reference) or place[0] in ("model", "explore")):
            given_simulator.append(function)
        if place[1:] and is_method(reference):
            function = methodcaller(str(reference)[4:])
        elif place[1:] and function and getattr(function, "__self__", None) is env.unwrapped:
            function = methodcaller(function.__name__)
        found.append(function)
    return Functions._make([*found, given_simulator])


def _make(entry_point: str | Function, kwargs: dict[str, Any], folder: Path) -> gym.Env[Any, Any]:
    if isinstance(entry_point, str) and _GYMNASIUM_ID.fullmatch(entry_point):
        if entry_point.endswith(".py"):
            raise ModelError(f"name the class or function too, as in {entry_point}:MyEnv.")
        try:
            env = gym.make(entry_point, **kwargs)
        except gym.error.UnregisteredEnv as error:
            hint = f" If a package registers it, write package:{entry_point}."
            old_registry = getattr(sys.modules.get("gym.envs"), "registry", ())
            if entry_point.rpartition(":")[2] in old_registry:
                raise ModelError(f"only gym has it, not Gymnasium. {user_code.OLD_GYM}") from error
            raise ModelError(str(error).strip() + ("" if ":" in entry_point else hint)) from error
    else:
        maker = user_code.resolve(entry_point, folder)
        _check_booleans(maker, kwargs)
        env = maker(**kwargs)
    if not (isinstance(env, gym.Env) or is_game(env)):
        raise ModelError(_not_an_environment(env))
    _check_booleans(type(env.unwrapped), kwargs)
    return env


def _check_booleans(maker: Function, kwargs: dict[str, Any]) -> None:
    """Refuse any text for a boolean argument, since Python would take it for true."""
    makers = [base.__init__ for base in maker.__mro__] if isinstance(maker, type) else [maker]  # type: ignore[misc]
    for name, value in kwargs.items():
        for each in makers if isinstance(value, str) else ():
            with suppress(KeyError, ValueError, TypeError):  # Compiled code may have no signature.
                parameter = inspect.signature(each).parameters[name]
                hinted = set(re.findall(r"\w+", str(parameter.annotation)))
                is_flag = "bool" in hinted or isinstance(parameter.default, bool | np.bool_)
                if is_flag and not hinted & {"str", "Literal"}:
                    break
        else:
            continue
        raise ModelError(f"{name} takes true or false, but {value!r} is text.")


def _not_an_environment(given: object) -> str:
    kind = type(given)
    text = f"a {kind.__name__} is not a gymnasium.Env or a PettingZoo game."
    if hasattr(given, "step") and hasattr(given, "reset") and not hasattr(given, "num_envs"):
        text += f" {user_code.OLD_GYM}"
    return text


def _environment(
    spec: Spec, env: gym.Env[Any, Any], entry_point: object, kwargs: object
) -> Environment:
    origin = {"entry_point": plain(entry_point), "kwargs": plain(kwargs or {})}
    if is_game(env):
        return _game(spec, env, origin)
    if spec.fields.coalition is not None:
        raise spec.problems.fatal(("coalition",), "coalition needs a PettingZoo game. Remove it.")
    actions = _action_space(spec, getattr(env, "action_space", None))
    return Environment(env, actions, _functions(spec, env), origin)


def _action_space(spec: Spec, space: object) -> ActionSpace:
    if spec.fields.actions is not None:
        return _action_cells(spec, space, spec.fields.actions.cells)
    actions = finite_actions(space)
    if actions is None:
        hint = " On a grid, cut it with `actions: {cells: 8}`." * isinstance(space, gym.spaces.Box)
        raise spec.problems.fatal(
            ("env",),
            "the action space must be a zero-based Discrete, a MultiDiscrete or a MultiBinary, "
            f"not {space}.{hint}",
        )
    if isinstance(actions, ActionParts):
        _check_joint_actions(spec, actions.sizes)
    return actions


def _game(spec: Spec, game: Game, origin: dict[str, object]) -> Environment:
    with user_code.blamed_on(
        spec, "coalition" if spec.fields.coalition else "env", doing="the game"
    ):
        env = JointEnv(game, spec.fields.coalition)
    _check_joint_actions(spec, env.team.sizes)
    if spec.continuous:
        raise spec.problems.fatal(("state",), "a game cannot go on a grid. Remove the `cells`.")
    if spec.fields.risk is not None and env.team.outsiders:
        raise spec.problems.fatal(
            ("risk",),
            "risk needs the coalition to be everyone, as nothing says how likely an outsider is "
            "to take each action. Remove `risk` or `coalition`.",
        )
    return Environment(env, ActionParts.of_team(env.team), _functions(spec, env), origin)


def _check_joint_actions(spec: Spec, sizes: tuple[int, ...]) -> None:
    if prod(sizes) > limits.JOINT_ACTIONS or len(sizes) > limits.ACTION_PARTS:
        raise spec.problems.fatal(
            ("env",),
            f"there are {prod(sizes):,} joint actions of {len(sizes)} parts, over the limit of "
            f"{limits.JOINT_ACTIONS:,} and {limits.ACTION_PARTS}. Shield fewer parts at once.",
        )


def _action_cells(spec: Spec, space: object, cells: int) -> ActionCells:
    if not (
        isinstance(space, gym.spaces.Box) and space.is_bounded() and space.dtype in ("f4", "f8")
    ):
        message = f"`actions` cuts a bounded Box of floats, not {space}."
        raise spec.problems.fatal(("actions",), f"{message} Put a ClipAction outside the shield.")
    if cells**space.low.size > limits.ACTION_CELLS:
        message = f"{cells} cells in {space.low.size} dimensions are over the limit of"
        raise spec.problems.fatal(("actions",), f"{message} {limits.ACTION_CELLS:,} actions.")
    return ActionCells(space.low.copy(), space.high.copy(), cells)
