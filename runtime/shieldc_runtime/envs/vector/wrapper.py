"""Enforce a shield on a Gymnasium vector environment."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike, DTypeLike

from shieldc_runtime.core.actions import Replacement
from shieldc_runtime.core.errors import ArgumentError, ModelMismatchError, ResetNeededError
from shieldc_runtime.core.model import LabelFn
from shieldc_runtime.core.records import Bools, Floats, Ints
from shieldc_runtime.core.states import KeyFn, StateFn
from shieldc_runtime.envs.attachment import Attachment, check_wrappers
from shieldc_runtime.envs.comparisons import check_labels
from shieldc_runtime.envs.effects import effect_of, is_unknown, layers
from shieldc_runtime.envs.gate import ActionGate
from shieldc_runtime.envs.observations import ObservationMode, Shielded
from shieldc_runtime.envs.vector.actions import ActionFilter
from shieldc_runtime.envs.vector.guards import (
    READING,
    WAS_RESET,
    LaneSetup,
    guard_lanes,
    is_read_in_lanes,
    set_in_lanes,
)
from shieldc_runtime.envs.vector.infos import Infos, extended, merged, restricted
from shieldc_runtime.play.batch import Batch
from shieldc_runtime.play.faults import as_state, check_options
from shieldc_runtime.shield import Path, Shield, as_shield

Step = tuple[Any, Floats, Bools, Bools, Infos]


class VectorShield(VectorWrapper, Shielded):
    """Enforces a shield in every lane (sub-environment) at once, in any autoreset mode.

    Args:
        envs: The plain vector environment.
        shield: A shield, or the path of its artifact.
        mode: "preemptive" raises on an unsafe action, and "postposed" runs a safe one instead.
        replacement: If postposed, `fn(product_state, proposed, mask)` returns the action to run
            instead, or a list has such a function for each lane. By default the lowest safe action.
        observation: What the learner sees: "product", "dict", "merged" or "unchanged". By
            default "product" if the observation is the state, "merged" for a `Dict`, else "dict".
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, attaching and resetting check only the spaces.
        mask_dtype: The type of `infos["action_mask"]`, if not bool.
        retry_resets: How many more times a lane resets after a losing start, before raising.
        penalty: If postposed, what each intervention takes off the reward.

    Raises:
        ModelMismatchError: This is not the environment that the shield was compiled for.
        ArtifactError: The artifact cannot be loaded.
        ArgumentError: An option is not one of those listed, or does not suit these lanes.

    Example:
        >>> import gymnasium as gym
        >>> envs = VectorShield(gym.make_vec("FrozenLake8x8-v1", 2), "frozen_lake_8x8.h5")
        >>> observations, infos = envs.reset(seed=0)
        >>> envs.action_masks()
        array([[ True,  True,  True,  True],
               [ True,  True,  True,  True]])
    """

    def __init__(
        self,
        envs: VectorEnv[Any, Any, Any],
        shield: Shield | Path,
        mode: Literal["preemptive", "postposed"] = "preemptive",
        replacement: Replacement | Sequence[Replacement] | None = None,
        *,
        observation: ObservationMode | None = None,
        state_fn: StateFn | None = None,
        key_fn: KeyFn | None = None,
        label_fn: LabelFn | None = None,
        check_model: bool = True,
        mask_dtype: DTypeLike | None = None,
        retry_resets: int = 0,
        penalty: float = 0.0,
    ) -> None:
        super().__init__(envs)
        if any(type(layer).__name__ == "DictInfoToList" for layer in layers(envs)):
            raise ArgumentError("Put DictInfoToList outside the shield.")
        check_options(penalty, retry_resets)
        if penalty and mode != "postposed":
            raise ArgumentError("A penalty needs mode='postposed'.")
        self.shield, self._penalty, self._retry_resets = as_shield(shield), penalty, retry_resets
        self._interventions = np.zeros(self.num_envs, np.int64)
        self._batch = Batch(self.shield, self.num_envs)
        self._filter = ActionFilter(self._batch, mode, replacement)
        # The lanes' class shares `metadata` among all vector environments, so it comes second.
        declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._autoreset = AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))
        self.metadata = {**envs.metadata, "autoreset_mode": self._autoreset}
        self._read_state = self.shield.model.states.reader(envs.unwrapped, state_fn, key_fn)
        spaces = envs.single_action_space, envs.single_observation_space
        single = self._fit(*spaces, observation, self._read_state is None)
        space = envs.single_action_space
        self._is_numbered = self._actions.is_numbered
        self._attach(state_fn, key_fn, label_fn, check_model)
        if self._mode != "unchanged":
            self.single_observation_space = single
            self.observation_space = batch_space(single, self.num_envs)
        self._mask_dtype = np.dtype(bool if mask_dtype is None else mask_dtype)
        self._no_actions = np.zeros((self.num_envs, *(space.shape or ())), space.dtype)
        if self._is_numbered:
            self._no_actions = np.full(self.num_envs, -1)
        self._unknown = np.ones(self.num_envs, bool)  # lanes whose state has been lost
        self._ended = np.zeros(self.num_envs, bool)
        self._cut_short = self._ended  # by the shield alone, so that the lane does not know

    def _attach(
        self, state_fn: StateFn | None, key_fn: KeyFn | None, label_fn: LabelFn | None, check: bool
    ) -> None:
        shield, base, wrappers = self.shield, self.env.unwrapped, layers(self.env)
        if check:
            check_wrappers(shield, self.env, expected=[])
            if label_fn is not None:
                check_labels(shield, label_fn)
        counted = shield.guarantee.ends_episodes and "statistics" in map(effect_of, wrappers)
        next_step = self._autoreset is AutoresetMode.NEXT_STEP
        marked = next_step and not getattr(base, "shared_memory", True)
        setup = LaneSetup(
            shield,
            state_fn,
            key_fn,
            check,
            label_fn is not None,
            counted,
            marked,
            self._retry_resets,
        )
        self._attachment = None
        self._readings: Floats | None = None  # by lane: the last state and signal that it gave
        has_lanes = guard_lanes(base, setup)
        # Synthesis gave the simulator Python's integers. NumPy's would change its arithmetic.
        self._sends_ints = has_lanes and self._is_numbered and shield.ties.table.rule != "own"
        suspects = list(filter(is_unknown, wrappers))
        gate = ActionGate(base, suspects, undoes_casts=self._sends_ints or shield.ties.is_traced)
        self._action_gate = gate if suspects else None
        if has_lanes:
            self._readings = np.zeros((self.num_envs, 2)) if is_read_in_lanes(shield) else None
            return
        if shield.model.states.reads_simulator or self._retry_resets:
            raise ArgumentError(
                "This shield needs each lane's simulator, which a native vector environment lacks. "
                'In `make_vec`, pass `vectorization_mode="sync"`.'
            )
        if counted:
            raise ModelMismatchError(
                "RecordEpisodeStatistics would miss the episodes that the shield ends in this "
                "vector environment. Put it outside the shield."
            )
        self._attachment = Attachment(shield, base, label_fn) if check else None

    def _step_inner(self, actions: Ints) -> Step:
        sent = actions.tolist() if self._sends_ints else actions
        if self._action_gate is None:
            result = self.env.step(sent)
        else:
            result = self._action_gate.watch(partial(self.env.step, actions.copy()), sent)
        if self._readings is not None:
            _take_readings(result[4], self._readings)
        return result

    def _reset_inner(self, seed: Any, options: Infos | None) -> tuple[Any, Infos]:
        # Gymnasium takes the mask out of the dictionary that it is given.
        reset = partial(self.env.reset, seed=seed, options=options and dict(options))
        if self._action_gate is not None:
            reset = partial(self._action_gate.watch, reset)
        if self._attachment is None:
            observation, infos = reset()
        else:
            observation, infos = self._attachment.run_reset(reset, seed)
            self._attachment.check_reset((options or {}).keys() - {"reset_mask"})
        _take_resets(infos)
        if self._readings is not None:
            _take_readings(infos, self._readings)
        return observation, infos

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute in every lane, unless the shield's model depends on it.

        Args:
            name: The attribute.
            values: Its new value, or a list with one for each lane.

        Raises:
            ModelMismatchError: The model does not hold for a value. That lane keeps its old one.
        """
        set_in_lanes(self.env.unwrapped, name, values)

    def action_masks(self) -> Bools:
        """Return a fresh bool array that says, by lane, which actions are safe now.

        A lane whose next action will be ignored allows everything.

        Raises:
            ResetNeededError: A lane has not been reset since the start, or since an error.
        """
        if self._unknown.any():
            raise ResetNeededError
        masks = self._batch.carry.allowed.copy()
        masks[np.flatnonzero(self._ended)] = True
        return masks if self._is_numbered else self._actions.learner_mask(masks)

    def reset(self, *, seed: Any = None, options: Infos | None = None) -> tuple[Any, Infos]:
        """Start an episode in every lane, or in those that `options["reset_mask"]` chooses.

        Args:
            seed: The seed for the environment's reset.
            options: The options for the environment's reset.

        Raises:
            LosingStateError: No policy can keep the guarantee from a lane's start state.
            ModelMismatchError: A lane is no longer the environment that was compiled for.
        """
        chosen = np.ones(self.num_envs, bool)
        if options is not None:
            chosen = np.array(options.get("reset_mask", chosen))
        unknown, self._unknown = self._unknown, np.ones(self.num_envs, bool)
        observation, infos = self._reset_inner(seed, options)
        self._start(np.flatnonzero(chosen), observation)
        self._unknown, self._ended = unknown & ~chosen, self._ended & ~chosen
        self._cut_short = self._cut_short & ~chosen
        none, self._interventions[chosen] = self._no_actions.copy(), 0
        return self._finish(observation, infos, chosen, none, none)

    def step(self, actions: ArrayLike) -> Step:
        """Check the actions, step every lane, and check that the model has those steps.

        Args:
            actions: One action for each lane.

        Raises:
            UnsafeActionError: An action is unsafe and the shield is preemptive, or a replacement
                chose an unsafe one. No lane has moved.
            ArgumentError: These are not actions. No lane has moved.
            ModelMismatchError: A step lies outside the model. A reset is needed.
            LosingStateError: A lane was reset into a state from which no policy is safe.
            ResetNeededError: A lane has no running episode, and will not reset by itself.
        """
        ended = self._ended
        if self._unknown.any():
            raise ResetNeededError
        if (any_ended := bool(ended.any())) and self._autoreset is AutoresetMode.DISABLED:
            raise ResetNeededError(f"Lane {ended.argmax()} has ended. Reset it with reset_mask.")
        proposed, sent, executed = self._filter.choose(actions, ended)
        self._unknown[:] = True  # If anything below raises, the states are no longer known.

        if any_ended and self._cut_short.any():
            result = self._step_and_reset(sent, self._cut_short)
        else:
            result = self._step_inner(sent if self._is_numbered else executed.copy())
        observation, rewards, terminated, truncated, infos = result
        if (restarted := _take_resets(infos)) is not None:
            ended, any_ended = ended | restarted, True
            proposed[ended] = executed[ended] = self._no_actions[ended]

        self._interventions += (intervened := _differ(proposed, executed))
        if any_ended:
            self._interventions[ended] = 0
        if self._penalty:
            rewards = rewards - self._penalty * intervened

        same_step = self._autoreset is AutoresetMode.SAME_STEP
        done = terminated | truncated
        states, signals = self._arrivals(observation, rewards, infos, done if same_step else None)
        self._batch.advance(sent, states, signals, terminated, idle=ended)
        if any_ended:
            self._batch.start(np.flatnonzero(ended), states[ended])
        if self._attachment is not None and (any_ended or (same_step and done.any())):
            self._attachment.check_reset(None)
        self._cut_short = self._batch.carry.cut_short & ~truncated
        truncated = truncated | self._cut_short

        over = terminated | truncated
        if not same_step:
            self._ended = over
        elif over.any():
            observation, infos = self._restart(observation, infos, done, proposed, executed)
            proposed[over] = executed[over] = self._no_actions[over]
            self._interventions[over] = 0
        self._unknown[:] = False
        observation, infos = self._finish(observation, infos, ~self._unknown, proposed, executed)
        return observation, rewards, terminated, truncated, infos

    def _arrivals(
        self, observation: object, rewards: Floats, infos: Infos, reset: Bools | None
    ) -> tuple[Ints, Floats]:
        """Return where each lane's step led, and its signal. Some lanes may have `reset` since."""
        if self._readings is not None:
            readings = self._readings.copy()
            _take_readings(infos.get("final_info", {}), readings)
            return readings[:, 0].astype(np.int64), readings[:, 1]
        states, signals = self._states(slice(None), observation).copy(), self.shield.model.signals
        codes = rewards if signals is None else signals.codes(rewards, infos)
        if reset is not None and reset.any():
            states[reset] = list(map(self._state, infos["final_obs"][reset]))
            if signals is not None:
                codes[reset] = signals.codes(rewards, infos["final_info"])[reset]
        return states, codes

    def _step_and_reset(self, actions: Ints, cut_short: Bools) -> Step:
        """Reset the lanes that the shield has ended, and step the others, in NEXT_STEP mode.

        A vector environment steps every lane, so those take their safest step in a spare episode.
        """
        self._start(np.flatnonzero(cut_short), self._reset_lanes(cut_short)[0])
        prices = np.asarray(self.shield.guarantee.prices(self._batch.carry.memory))
        actions[cut_short] = prices[cut_short].argmin(axis=1)
        _, rewards, terminated, truncated, infos = self._step_inner(
            np.array([self._actions.action(number) for number in actions])
        )
        observation, fresh = self._reset_lanes(cut_short)
        stepped = ~cut_short
        infos = merged(restricted(infos, stepped), fresh)
        rewards = np.where(stepped, rewards, 0)
        return observation, rewards, terminated & stepped, truncated & stepped, infos

    def _restart(
        self,
        observation: object,
        infos: Infos,
        reset_already: Bools,
        proposed: Ints,
        executed: Ints,
    ) -> tuple[Any, Infos]:
        """Report the episodes that have just ended as final, and begin new ones (SAME_STEP)."""
        carry, cut_short = self._batch.carry, self._cut_short
        done = reset_already | cut_short
        final_obs = infos.get("final_obs", np.full(self.num_envs, None)).copy()
        final_info = infos.get("final_info", {})
        if cut_short.any():
            each = list(iterate(self.env.observation_space, deepcopy(observation)))
            for lane in np.flatnonzero(cut_short):
                final_obs[lane] = each[lane]
            final_info = merged(final_info, restricted(infos, cut_short))
            observation, fresh = self._reset_lanes(cut_short)
            infos = merged(restricted(infos, ~cut_short), fresh)
        for lane in np.flatnonzero(done):
            place = int(carry.product_state[lane]), int(carry.automaton_state[lane])
            memory = tuple(each[lane] for each in carry.memory)
            final_obs[lane] = self._observe(final_obs[lane], *place, carry.allowed[lane], memory)
        final_info = self._report(final_info, done, proposed.copy(), executed.copy(), carry.allowed)
        self._start(np.flatnonzero(done), observation)
        finals = {"final_obs": final_obs, "final_info": final_info}
        return observation, infos | finals | {f"_{key}": done.copy() for key in finals}

    def _reset_lanes(self, chosen: Bools) -> tuple[Any, Infos]:
        return self._reset_inner(None, {"reset_mask": chosen.copy()})

    def _start(self, lanes: Ints, observation: object) -> None:
        self._batch.start(lanes, self._states(lanes, observation))

    def _states(self, lanes: Ints | slice, observation: object) -> Ints:
        if self._readings is not None:
            return self._readings[lanes, 0].astype(np.int64)
        if self._read_state is None:
            return np.asarray(observation)[lanes].astype(np.int64, copy=False)
        each = list(iterate(self.env.observation_space, observation))
        chosen = np.arange(self.num_envs)[lanes]
        return np.array([self._state(each[lane]) for lane in chosen], np.int64)

    def _state(self, observation: object) -> int:
        read = self._read_state
        return as_state(observation if read is None else read(observation))

    def _finish(
        self, observation: object, infos: Infos, lanes: Bools, proposed: Ints, executed: Ints
    ) -> tuple[Any, Infos]:
        carry, masks = self._batch.carry, self._batch.carry.allowed
        if len(ended := np.flatnonzero(self._ended)):  # A softmax over nothing would be NaN.
            masks = masks.copy()
            masks[ended[~masks[ended].any(axis=1)]] = True
        places = carry.product_state.copy(), carry.automaton_state.copy()
        seen = self._observe(observation, *places, masks, carry.memory)
        return seen, self._report(infos, lanes, proposed, executed, masks)

    def _report(
        self, infos: Infos, lanes: Bools, proposed: Ints, executed: Ints, masks: Bools
    ) -> Infos:
        values = {
            "action_mask": self._actions.learner_mask(masks).astype(self._mask_dtype, copy=False),
            **self._batch.info(),
            "shield_intervened": _differ(proposed, executed),
            "shield_interventions": self._interventions.copy(),
            "shield_proposed_action": proposed,
            "shield_executed_action": executed,
        }
        return extended(infos, values, lanes)


def _differ(proposed: Ints, executed: Ints) -> Bools:
    differs: Bools = proposed != executed
    return differs if differs.ndim == 1 else np.asarray(differs.reshape(len(differs), -1).any(1))


def _take_resets(infos: Infos) -> Bools | None:
    """Remove the guards' marks from `infos`, and return the lanes that had one."""
    infos.pop(WAS_RESET, None)
    lanes: Bools | None = infos.pop(f"_{WAS_RESET}", None)
    return lanes


def _take_readings(infos: Infos, readings: Floats) -> None:
    """Move the guards' readings from `infos` into the rows of their lanes."""
    if READING in infos:
        lanes = infos.pop(f"_{READING}")
        readings[lanes] = infos.pop(READING)[lanes]
