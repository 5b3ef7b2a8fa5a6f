"""The vector wrapper."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Literal

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import DTypeLike

from shieldc_runtime.core.errors import ArgumentError, ModelMismatchError, ResetNeededError
from shieldc_runtime.core.keys import KeyFn
from shieldc_runtime.core.labelling import LabelFn
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.states import StateFn
from shieldc_runtime.envs.attachment import Attachment, check_wrappers
from shieldc_runtime.envs.comparisons import check_labels
from shieldc_runtime.envs.effects import effect_of, is_unknown, layers
from shieldc_runtime.envs.gate import ActionGate
from shieldc_runtime.envs.observations import ObservationMode, Shielded
from shieldc_runtime.envs.vector.actions import ActionFilter
from shieldc_runtime.envs.vector.guards import WAS_RESET, LaneSetup, guard_lanes
from shieldc_runtime.envs.vector.infos import Infos, extended, merged, restricted
from shieldc_runtime.play.batch import Batch
from shieldc_runtime.play.faults import as_state
from shieldc_runtime.play.replacements import Replacement
from shieldc_runtime.shield import Path, Shield, as_shield

Step = tuple[Any, Array, Array, Array, Infos]


class VectorShield(VectorWrapper, Shielded):
    """The rules of the single wrappers, over all lanes at once, in any autoreset mode.

    `replacement` may be a list, one for each lane. The other arguments are those of
    `PreemptiveLTLShield`.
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
    ) -> None:
        super().__init__(envs)
        if any(type(layer).__name__ == "DictInfoToList" for layer in layers(envs)):
            raise ArgumentError("Put DictInfoToList outside the shield.")
        self.shield = as_shield(shield)
        self._batch = Batch(self.shield, self.num_envs)
        self._filter = ActionFilter(self._batch, mode, replacement)
        # The lanes' class shares `metadata` among all vector environments, so it comes second.
        declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._autoreset = AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))
        self.metadata = {**envs.metadata, "autoreset_mode": self._autoreset}
        simulators = getattr(envs.unwrapped, "envs", None)
        if not self.shield.model.states.reads_observation and (
            not simulators or self._autoreset is AutoresetMode.SAME_STEP
        ):
            raise ArgumentError(
                "key_fn reads each simulator after its step, which takes a SyncVectorEnv that is "
                "not in SAME_STEP mode. Otherwise put a single shield inside each lane."
            )
        self._readers = [
            self.shield.model.states.reader(env.unwrapped, state_fn, key_fn)
            for env in simulators or [envs] * self.num_envs
        ]
        spaces = envs.single_action_space, envs.single_observation_space
        single = self._fit(*spaces, observation, self._readers[0] is None)
        self._attach(state_fn, key_fn, label_fn, check_model)
        if self._mode != "unchanged":
            self.single_observation_space = single
            self.observation_space = batch_space(single, self.num_envs)
        self._mask_dtype = np.dtype(bool if mask_dtype is None else mask_dtype)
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
        suspects = list(filter(is_unknown, wrappers))
        self._action_gate = ActionGate(base, suspects) if suspects else None
        counted = shield.guarantee.ends_episodes and "statistics" in map(effect_of, wrappers)
        marked = not getattr(base, "shared_memory", True) and (
            self._autoreset is AutoresetMode.NEXT_STEP
        )
        setup = LaneSetup(shield, state_fn, key_fn, check, label_fn is not None, counted, marked)
        self._attachment = None
        if guard_lanes(base, setup):
            return
        if counted:
            raise ModelMismatchError(
                "RecordEpisodeStatistics would miss the episodes that the shield ends in this "
                "vector environment. Put it outside the shield."
            )
        self._attachment = Attachment(shield, base, label_fn) if check else None

    def _step_inner(self, actions: Array) -> Step:
        if self._action_gate is None:
            return self.env.step(actions)
        return self._action_gate.step(partial(self.env.step, actions.copy()), actions)

    def _reset_inner(self, seed: Any, options: Infos | None) -> tuple[Any, Infos]:
        # Gymnasium takes the mask out of the dictionary that it is given.
        reset = partial(self.env.reset, seed=seed, options=options and dict(options))
        observation, infos = self._action_gate.reset(reset) if self._action_gate else reset()
        if self._attachment is not None:
            self._attachment.check_reset((options or {}).keys() - {"reset_mask"})
        _take_resets(infos)
        return observation, infos

    def action_masks(self) -> Array:
        """bool[num_envs, A], fresh. A lane whose next action will be ignored allows everything."""
        if self._unknown.any():
            raise ResetNeededError
        masks = self._batch.carry.allowed.copy()
        masks[np.flatnonzero(self._ended)] = True
        return masks

    def reset(self, *, seed: Any = None, options: Infos | None = None) -> tuple[Any, Infos]:
        chosen = np.ones(self.num_envs, bool)
        if options is not None:
            chosen = np.array(options.get("reset_mask", chosen))
        unknown, self._unknown = self._unknown, np.ones(self.num_envs, bool)
        observation, infos = self._reset_inner(seed, options)
        self._start(np.flatnonzero(chosen), observation)
        self._unknown, self._ended = unknown & ~chosen, self._ended & ~chosen
        self._cut_short = self._cut_short & ~chosen
        none = np.full(self.num_envs, -1)
        return self._observe_all(observation), self._report(infos, chosen, none, none)

    def step(self, actions: Any) -> Step:
        ended = self._ended
        if self._unknown.any():
            raise ResetNeededError
        if (any_ended := bool(ended.any())) and self._autoreset is AutoresetMode.DISABLED:
            raise ResetNeededError(f"Lane {ended.argmax()} has ended. Reset it with reset_mask.")
        proposed = self._filter.proposals(actions, ended)
        executed = self._filter.executed(proposed, ended)
        self._unknown[:] = True  # If anything below raises, the states are no longer known.

        sent = np.maximum(executed, 0)
        if any_ended and self._cut_short.any():
            result = self._step_and_reset(sent, self._cut_short)
        else:
            result = self._step_inner(sent)
        observation, rewards, terminated, truncated, infos = result
        if (restarted := _take_resets(infos)) is not None:
            ended, any_ended = ended | restarted, True
            proposed[ended] = executed[ended] = -1

        same_step = self._autoreset is AutoresetMode.SAME_STEP
        done = terminated | truncated
        states = self._states(slice(None), observation).copy()
        if same_step and done.any():
            finished = np.flatnonzero(done)
            states[finished] = [self._state(lane, infos["final_obs"][lane]) for lane in finished]
        self._batch.advance(sent, states, rewards, terminated, idle=ended)
        if any_ended:
            self._batch.start(np.flatnonzero(ended), states[ended])
        if self._attachment is not None and (any_ended or (same_step and done.any())):
            self._attachment.check_reset(None)
        self._cut_short = self._batch.carry.cut_short & ~truncated
        truncated = truncated | self._cut_short

        if same_step and (terminated | truncated).any():
            observation, infos = self._restart(observation, infos, done, proposed, executed)
            proposed, executed = (
                np.where(terminated | truncated, -1, a) for a in (proposed, executed)
            )
        elif not same_step:
            self._ended = terminated | truncated
        self._unknown[:] = False
        infos = self._report(infos, ~self._unknown, proposed, executed)
        return self._observe_all(observation), rewards, terminated, truncated, infos

    def _step_and_reset(self, actions: Array, cut_short: Array) -> Step:
        """For NEXT_STEP: reset the lanes that the shield has ended, and step the others.

        A vector environment steps every lane, so those take their safest step in a spare episode.
        """
        self._start(np.flatnonzero(cut_short), self._reset_lanes(cut_short)[0])
        product = self._batch.carry.product_state[cut_short]
        actions[cut_short] = self.shield.guarantee.safest_actions(self.shield, product)
        _, rewards, terminated, truncated, infos = self._step_inner(actions)
        observation, fresh = self._reset_lanes(cut_short)
        stepped = ~cut_short
        infos = merged(restricted(infos, stepped), fresh)
        return (
            observation,
            np.where(stepped, rewards, 0),
            terminated & stepped,
            truncated & stepped,
            infos,
        )

    def _restart(
        self, observation: Any, infos: Infos, reset_already: Array, proposed: Array, executed: Array
    ) -> tuple[Any, Infos]:
        """For SAME_STEP: report the episodes that have just ended as final, and begin new ones."""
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
            final_obs[lane] = self._observe(final_obs[lane], *place, carry.allowed[lane])
        final_info = self._report(final_info, done, proposed.copy(), executed.copy())
        self._start(np.flatnonzero(done), observation)
        finals = {"final_obs": final_obs, "final_info": final_info}
        return observation, infos | finals | {f"_{key}": done.copy() for key in finals}

    def _reset_lanes(self, chosen: Array) -> tuple[Any, Infos]:
        return self._reset_inner(None, {"reset_mask": chosen.copy()})

    def _start(self, lanes: Array, observation: Any) -> None:
        self._batch.start(lanes, self._states(lanes, observation))

    def _states(self, lanes: Ints | slice, observation: Any) -> Array:
        if self._readers[0] is None:
            return np.asarray(observation)[lanes].astype(np.int64, copy=False)
        each = list(iterate(self.env.observation_space, observation))
        return np.array(
            [self._state(lane, each[lane]) for lane in np.arange(self.num_envs)[lanes]], np.int64
        )

    def _state(self, lane: Any, observation: Any) -> int:
        read = self._readers[lane]
        return as_state(observation if read is None else read(observation))

    def _observe_all(self, observation: object) -> object:
        carry = self._batch.carry
        places = carry.product_state.copy(), carry.automaton_state.copy()
        return self._observe(observation, *places, carry.allowed)

    def _report(self, infos: Infos, lanes: Array, proposed: Array, executed: Array) -> Infos:
        values = {
            "action_mask": self._batch.carry.allowed.astype(self._mask_dtype),
            **self._batch.info(),
            "shield_intervened": proposed != executed,
            "shield_proposed_action": proposed,
            "shield_executed_action": executed,
        }
        return extended(infos, values, lanes)


def _take_resets(infos: Infos) -> Array | None:
    """Remove the guards' marks from `infos`, and return the lanes that had one."""
    infos.pop(WAS_RESET, None)
    lanes: Array | None = infos.pop(f"_{WAS_RESET}", None)
    return lanes
