"""Tie a shield to one environment: check it when attaching, and again at each reset."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from gymnasium import Env
from gymnasium.vector import VectorEnv

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.model import LabelFn
from shieldc_runtime.core.ties import Dependencies
from shieldc_runtime.envs import comparisons, effects
from shieldc_runtime.envs.effects import Environment
from shieldc_runtime.envs.games import JointEnv, first_moves
from shieldc_runtime.envs.readers import table_holder
from shieldc_runtime.shield import Shield
from shieldc_runtime.tables import table_attributes
from shieldc_runtime.ties.checks import Check, DependencyCheck
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.parameters import ParameterCheck
from shieldc_runtime.ties.reseeding import Reseeding
from shieldc_runtime.ties.walk.memo import Memo

T = TypeVar("T")

# How many outcomes a reset may read, on average: to take a checksum, and to read a table again.
_SUMMED_A_RESET, _READ_A_RESET = 256, 16
_MAX_SUMMED = 50_000  # outcomes; a larger table would make attaching twice as slow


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
        self._layers = [simulator, *check_wrappers(shield, env, shield.ties.wrappers.names)]
        self._check_tables()
        deadline, limit = shield.monitor.deadline, effects.time_limit(env)
        if deadline is not None and limit is not None and limit < deadline.step:
            raise ModelMismatchError(deadline.refusal(limit, "`max_episode_steps`"))
        try:
            self._check = self._new_check()
            self._check.check_at_any_time()
        except ModelMismatchError as error:
            if not isinstance(simulator, VectorEnv):
                raise
            remedy = 'In `make_vec`, pass `vectorization_mode="sync"`.'
            raise ModelMismatchError(
                f"This vector environment has no lanes. {remedy} {error}"
            ) from None
        tied, self._reseeding = shield.ties.dependencies, None
        if shield.risk and isinstance(tied, Dependencies):
            self._reseeding = Reseeding(self._layers, tied.scope.names, tied.draws_globally)
        self.checks_starts = isinstance(tied, Dependencies) and tied.starts is not None
        self._read_by_reset: frozenset[str] | None = None

    def run_reset(self, reset: Callable[[], T], seed: object) -> T:
        """Run a reset. Under a risk, raise if it has given the episode the last one's draws."""
        if self._reseeding is None or seed is not None:
            return reset()
        return self._reseeding.around(reset)

    def check_reset(self, options: object) -> None:
        """Raise if the reset that has just run, or anything before it, changed the environment."""
        # Options can make a reset edit in place what it never did at synthesis.
        if options and self._tables and self._read_by_reset is None:
            tables = [memo.value for _, _, memo in self._tables]
            self._read_by_reset = Reach(self._layers, ["reset"], closed=tables).scope.names
        self._look_at_tables(self._read_by_reset or () if options else ())
        self._check.check_reset(bool(options))

    def check_start(self, state: int) -> None:
        """Raise unless synthesis has followed the values with which this episode starts."""
        self._check.check_start(state, first_moves(self._env))

    def state_now(self) -> dict[str, object]:
        """Return something to give `check_untouched`."""
        return self._check.state_now()

    def holders_of_state(self) -> list[object]:
        """List the objects, beside the environment itself, that play may edit."""
        return self._check.holders_of_state()

    def check_untouched(
        self, before: dict[str, object] | None, culprit: str, *, thoroughly: bool = False
    ) -> None:
        """Raise if a parameter has changed; or, since `before`, what a step reads of the state."""
        self._check.check_at_any_time(thoroughly=thoroughly)
        if any(getattr(owner, name, None) is not memo.value for owner, name, memo in self._tables):
            self._look_at_tables(())
        if before is None or (now := self._check.state_now()) == before:
            return
        name = next(name for name in (*before, *now) if before.get(name) != now.get(name))
        raise ModelMismatchError(
            f"{culprit} changes `{name}` between two steps, so the model no longer says what the "
            "next step can do. Change it in `reset`, or compile a shield for the environment with "
            "what changes it. Or, if the model holds either way, add "
            f"`may_vary: [{name}]` to the spec."
        )

    def set_attribute(
        self, put: Callable[..., T], name: str, value: object, *, is_playing: bool, **options: Any
    ) -> T:
        """Call `put(name, value)`, to set an attribute. Undo that if the model objects."""
        before = self.state_now() if is_playing else None
        holders = [*effects.layers(self._env), self._simulator]
        old = [(vars(layer), name in vars(layer), vars(layer).get(name)) for layer in holders]
        previous = self._env.get_wrapper_attr(name) if self._env.has_wrapper_attr(name) else None  # type: ignore[union-attr]
        result = put(name, value, **options)
        try:
            self.check_untouched(before, "Setting the attribute", thoroughly=True)
        except ModelMismatchError:
            if previous is not None:
                put(name, previous, **options)  # It may be a property.
            for fields, was_set, was in old:
                fields.update({name: was}) if was_set else fields.pop(name, None)
            raise
        return result

    def _new_check(self) -> Check:
        tied, names = self._shield.ties.dependencies, self._shield.ties.wrappers.names
        # The step of a native vector environment is other code, so its table has to speak for it.
        is_partial = isinstance(self._simulator, VectorEnv) and bool(
            table_attributes(self._simulator)
        )
        if isinstance(tied, Dependencies):
            starts = self._shield.model.starts
            return DependencyCheck(tied, self._layers, names, starts, is_partial=is_partial)
        return ParameterCheck(tied, self._layers, names, is_partial=is_partial)

    def _look_at_tables(self, thoroughly: Collection[str]) -> None:
        for owner, name, memo in self._tables:
            if memo.may_differ(getattr(owner, name, None), thoroughly=name in thoroughly):
                self._check_tables()
                return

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
        size = shield.model.dynamics.n_outcomes
        readable = size <= _MAX_SUMMED
        period = 1 + size // (_SUMMED_A_RESET if readable else _READ_A_RESET)
        self._tables = [
            (self._holder, name, Memo(getattr(self._holder, name), period, readable=readable))
            for name in table_attributes(self._holder)
        ]
        if shield.ties.tiles is not None and hasattr(simulator, "desc"):
            self._tables.append((simulator, "desc", Memo(simulator.desc)))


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
        if shield.ties.is_traced and wrapper in modelled and effects.is_unknown(wrapper):
            relied_on = effects.relied_on(True, True)  # It may act on all that comes from inside.
    if len(modelled) < len(expected):
        raise ModelMismatchError(
            f"The shield was compiled for an environment inside {', '.join(expected)} "
            "(outermost first). Wrap this one in the same way."
        )
    return modelled
