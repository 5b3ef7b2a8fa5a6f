"""Tie a shield to one environment: check it when attaching, and again at each reset."""

from functools import cached_property, partial

from gymnasium import Env
from gymnasium.vector import VectorEnv

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.labelling import LabelFn
from shieldc_runtime.core.ties import Parameter
from shieldc_runtime.envs import comparisons, effects
from shieldc_runtime.envs.effects import Environment
from shieldc_runtime.envs.games import JointEnv
from shieldc_runtime.envs.mentions import mentions
from shieldc_runtime.envs.readers import table_attributes, table_holder
from shieldc_runtime.envs.values import Absent, Memo, fingerprint, value_at
from shieldc_runtime.shield import Shield

# How many outcomes a reset may read, on average: to take a checksum, and to read a table again.
_SUMMED_A_RESET, _READ_A_RESET = 256, 16
_MAX_SUMMED = 50_000  # outcomes; a larger table would make attaching twice as slow


def defining_class(simulator: object, method: str) -> str:
    """Name the class that defines one of a simulator's methods."""
    if callable(vars(simulator).get(method)):
        return "this instance alone"
    return next((b.__name__ for b in type(simulator).__mro__ if method in vars(b)), "no class")


class Attachment:
    """Checks that an environment is, and stays, the one that a shield was compiled for."""

    def __init__(
        self,
        shield: Shield,
        env: Environment,
        label_fn: LabelFn | None,
        labels_are_compared: bool = False,
    ) -> None:
        """Raise `ModelMismatchError` unless the guarantee holds for `env`.

        `labels_are_compared` says that the caller compares a label function itself.
        """
        self._shield, self._env, self._label_fn = shield, env, label_fn
        self._labels_are_compared = labels_are_compared
        self._simulator = simulator = env.unwrapped
        self._holder = table_holder(env)
        wrappers = check_wrappers(shield, env, shield.ties.wrappers.names)
        self._check_tables()
        deadline, limit = shield.monitor.deadline, effects.time_limit(env)
        if deadline is not None and limit is not None and limit < deadline.step:
            raise ModelMismatchError(deadline.refusal(limit, "`max_episode_steps`"))
        parameters = shield.ties.parameters
        if isinstance(simulator, VectorEnv) and table_attributes(simulator):
            # Its step is other code by nature, so its table has to speak for it.
            parameters = tuple(
                p for p in parameters if value_at(simulator, p.path) is not Absent.ABSENT
            )
        else:
            self._check_methods()
        self._parameters = [
            (p, simulator if p.wrapper is None else wrappers[p.wrapper]) for p in parameters
        ]
        self._memos: dict[Parameter, Memo] = {}
        for parameter, owner in self._parameters:
            if not parameter.set_by_reset:
                self._check_parameter(parameter, value_at(owner, parameter.path))

    def check_reset(self, options: object) -> None:
        """Raise if the reset that has just run, or anything before it, changed the environment."""
        # Options can make a reset edit in place what it never did at synthesis.
        edited = self._mentioned_by_reset if options else ()
        for owner, name, memo in self._tables:
            if memo.may_differ(getattr(owner, name, None), thoroughly=name in edited):
                self._check_tables()
                break
        for parameter, owner in self._parameters:
            value, known = value_at(owner, parameter.path), self._memos.get(parameter)
            is_edited = bool(edited) and parameter.path.rpartition(".")[2] in edited
            if known is None or known.may_differ(value, thoroughly=is_edited):
                self._check_parameter(parameter, value)

    def check_step(self) -> None:
        """Raise if a wrapper has changed a parameter in the middle of an episode."""
        for parameter, owner in self._parameters:
            if not parameter.set_by_reset:
                value = value_at(owner, parameter.path)
                if self._memos[parameter].is_replaced_by(value):
                    self._check_parameter(parameter, value)

    @cached_property
    def _mentioned_by_reset(self) -> frozenset[str]:
        return mentions(self._simulator, method="reset").read

    def _check_tables(self) -> None:
        """Compare the transition table, the map and the labels that a function gives."""
        shield, simulator, label_fn = self._shield, self._simulator, self._label_fn
        # The method is the environment's own, and none that every environment has, such as `step`.
        method = shield.ties.labels.method
        if label_fn is None and method is not None and not hasattr(Env, method):
            label_fn = getattr(simulator, method, None)
        comparisons.check_tiles(shield.ties, simulator, self._labels_are_compared or bool(label_fn))
        has_risk = shield.risk is not None
        comparisons.check_table(shield.model, shield.ties.table, self._env, probabilities=has_risk)
        if label_fn is not None and isinstance(self._env, JointEnv):
            label_fn = partial(self._env.labels_of_state, label_fn)
        if label_fn is not None:
            comparisons.check_labels(shield, label_fn)
        size = len(shield.model.dynamics.targets)
        readable = size <= _MAX_SUMMED
        period = 1 + size // (_SUMMED_A_RESET if readable else _READ_A_RESET)
        self._tables = [
            (self._holder, name, Memo(getattr(self._holder, name), period, readable=readable))
            for name in table_attributes(self._holder)
        ]
        if shield.ties.tiles is not None and hasattr(simulator, "desc"):
            self._tables.append((simulator, "desc", Memo(simulator.desc)))

    def _check_methods(self) -> None:
        methods = self._shield.ties.methods
        for name in sorted(methods, key="step".__ne__):
            if (found := defining_class(self._simulator, name)) != methods[name]:
                remedy = ""
                if isinstance(self._simulator, VectorEnv):
                    remedy = ' In `make_vec`, pass `vectorization_mode="sync"`.'
                raise _differs(name, f"that of {found}", f"that of {methods[name]}", remedy)

    def _check_parameter(self, parameter: Parameter, value: object) -> None:
        found = fingerprint(value)
        if found is None or found.hash != parameter.hash:
            shown = f"a {type(value).__name__}" if found is None else found.text
            raise _differs(self._shield.ties.name_of(parameter), shown, parameter.text)
        self._memos[parameter] = Memo(value)


def _differs(name: str, found: str, expected: str, remedy: str = "") -> ModelMismatchError:
    return ModelMismatchError(
        f"{comparisons.OTHER_ENVIRONMENT}: its `{name}` is {found}, not {expected}.{remedy} "
        "Compile a shield for this one. Or, if the model holds either way, add "
        f"`may_vary: [{name}]` to the spec."
    )


def check_wrappers(shield: Shield, env: Environment, expected: list[str]) -> list[Environment]:
    """Return the wrappers that belong to the model. Raise if one is missing or one too many."""
    if isinstance(env, JointEnv):
        if (found := list(map(effects.name_of, env.modelled()))) != expected:
            raise ModelMismatchError(
                f"The shield was compiled for a game inside the wrappers {expected}, not {found} "
                "(outermost first). Put others outside the shield."
            )
        return env.modelled()
    wrappers = effects.layers(env)
    modelled = effects.named(wrappers, expected)
    relied_on = effects.relied_on(shield.model.states.reads_observation, shield.model.reads_reward)
    for wrapper in wrappers:
        effect = effects.effect_of(wrapper)
        if effect in relied_on and wrapper not in modelled:
            does = "resets by itself" if effect == "autoreset" else f"changes {effect}"
            deed = f"{does}, and was not there when the shield was compiled"
            raise effects.refusal(effects.name_of(wrapper), deed)
    if len(modelled) < len(expected):
        raise ModelMismatchError(
            f"The shield was compiled for an environment inside {', '.join(expected)} "
            "(outermost first). Wrap this one in the same way."
        )
    return modelled
