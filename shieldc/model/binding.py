"""Work out what ties a model to its environment."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from shieldc.model.environment import Subject, is_method
from shieldc.model.parameters import AttributeWatch, Phase
from shieldc.model.wrappers import WrapperWatch
from shieldc.spec.document import is_state_label
from shieldc.text import unknown
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.binding import Binding, Parameter, StateSource
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.attachment import defining_class
from shieldc_runtime.hashing import dynamics_hashes
from shieldc_runtime.readers import read_table, table_attributes
from shieldc_runtime.records import Array

_EPISODES_LOOKED_AT, _THEN_EVERY = 60, 20


class Observer:
    """Watches an environment while its model is built and played."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._env, fields = subject, subject.env, subject.spec.fields
        has_key_fn = fields.explore is not None and fields.explore.key_fn is not None
        relied_on = effects.relied_on(not has_key_fn, subject.spec.reads_reward)
        self.wrappers = WrapperWatch(self._env, relied_on | {"endings"})
        places = [
            ("model",),
            *([("explore", "key_fn"), ("explore", "label_fn")] * bool(fields.explore)),
        ]
        places += [(key,) for key in _STATE_FUNCTIONS if is_method(getattr(fields, key))]
        functions = [subject.function(*place) for place in places]
        self._simulator = AttributeWatch(self._env.unwrapped, functions)
        self._watches = [AttributeWatch(w, []) for w in self.wrappers.candidates] + [
            self._simulator
        ]
        self._episodes = 0
        self.not_plain: list[str] = []

    @contextmanager
    def watching(self, phase: Phase) -> Iterator[None]:
        """Note which attributes are used inside the block."""
        with ExitStack() as stack:
            for watch in self._watches:
                stack.enter_context(watch.spying())
            self._enter(phase)
            stack.callback(self._enter, "idle")
            yield

    def model_is_built(self) -> None:
        """Note the values that it was built from."""
        with self._subject.blamed_on("env", doing="reading its attributes"):
            fields = self._subject.spec.fields
            self._has_table = not (fields.model or fields.explore) or self._table_hashes is not None
            if self._has_table:
                self._simulator.exempt.update(table_attributes(self._env.unwrapped))
            for watch in self._watches:
                watch.look_before_play()

    def reset(self, seed: int) -> Any:
        """Reset the environment under watch, and return its observation."""
        looks = self._episodes < _EPISODES_LOOKED_AT or self._episodes % _THEN_EVERY == 0
        if looks and self._episodes:
            self._look()
        self._episodes += 1
        self._enter("reset")
        observation = self.wrappers.run(partial(self._env.reset, seed=seed))[0]
        if looks:
            self._look()
        self._enter("step")
        return observation

    def step(self, action: int) -> tuple[Any, ...]:
        """Step the environment under watch."""
        return self.wrappers.run(lambda: self._env.step(action))

    def bind(self, keyed: bool, tiles: Array | None) -> Binding:
        """Sum up what has been seen. Mistakes wait in the spec's problems."""
        spec, fields = self._subject.spec, self._subject.spec.fields
        source: StateSource = "observation" if fields.state_fn is None else "state_fn"
        if keyed and fields.explore is not None:
            source = "key" if fields.explore.key_fn is None else "key_fn"
        if self._episodes:
            self._look(thoroughly=True)
        else:
            self.wrappers.assume_the_worst()
        model_is_table = fields.model is None and fields.explore is None
        modelled = self.wrappers.modelled()
        names = list(map(effects.name_of, modelled))
        renumbered = not model_is_table and (source != "observation" or bool(modelled))
        reads_copies = fields.explore is not None and fields.explore.label_fn is not None
        by_method = is_method(fields.label_fn) and not (keyed or reads_copies)
        # The map has its own rule, which is enough where a table shows all else that it decides.
        if tiles is not None and self._has_table and not is_method(fields.transition_label_fn):
            self._simulator.exempt.add("desc")
        may_vary = fields.may_vary or []
        return Binding(
            state_source=source,
            model_is_table=model_is_table,
            renumbered=renumbered,
            table_hashes=self._table_hashes if renumbered else None,
            wrappers=names,
            declared_labels=sorted(n for n, label in spec.labels.items() if is_state_label(label)),
            tile_labels={
                name: "".join(sorted(set(label.tiles)))
                for name, label in sorted(spec.labels.items())
                if label.tiles
            },
            env_label_fn=is_method(fields.label_fn) or reads_copies,
            label_method=str(fields.label_fn)[4:] if by_method else None,
            tiles=tiles,
            action_wrappers=[]
            if model_is_table
            else list(map(effects.name_of, self.wrappers.acting())),
            methods={
                name: defining_class(self._env.unwrapped, name)
                for name in sorted(self._simulator.methods())
                if not {name, "step"} & set(may_vary)
            },
            parameters=tuple(self._parameters(modelled, may_vary)),
        )

    def check_wrappers(self) -> None:
        """Note the wrappers that no model of this kind can stand for."""
        spec, fields = self._subject.spec, self._subject.spec.fields
        for wrapper in self.wrappers.candidates:
            name, effect = effects.name_of(wrapper), effects.effect_of(wrapper)
            if effect == "autoreset":
                spec.problems.add(("env",), f"the wrapper {name} resets by itself. Leave it out.")
            acts = wrapper in self.wrappers.changed_actions() or (
                effect == "actions" and fields.risk is not None
            )
            if acts and not (fields.model or fields.explore):
                spec.problems.add(
                    ("env",),
                    f"the wrapper {name} changes actions, so the table beneath it does not "
                    "describe play. Give a `model` of the wrapped environment, or use `explore`.",
                )

    @cached_property
    def _table_hashes(self) -> dict[str, str] | None:
        table = None
        # A malformed table may be the very reason for a model of one's own.
        with self._subject.blamed_on("env", doing="reading its table"), suppress(ModelError):
            table = read_table(self._env)
        return None if table is None else dynamics_hashes(table)

    def _parameters(self, modelled: list[Any], may_vary: list[str]) -> Iterator[Parameter]:
        for position, owner in [(None, self._env.unwrapped), *enumerate(modelled)]:
            watch = next(watch for watch in self._watches if watch.owner is owner)
            prefix = "" if position is None else f"{effects.name_of(owner)}."
            waived = (*may_vary, *watch.exempt)

            def counts(path: str, prefix: str = prefix, waived: tuple[str, ...] = waived) -> bool:
                return not any(
                    f"{spelling}.".startswith(f"{name}.")
                    for name in waived
                    for spelling in (path, prefix + path)
                )

            found = watch.findings()
            for path in filter(counts, found.unsteady):
                raise ModelMismatchError(
                    f"the model or its labels were built from `{prefix}{path}`, which changes "
                    "during play. They must depend on the state alone: make what varies a part of "
                    f"the state. If it makes no difference to them, add `may_vary: [{path}]`."
                )
            self.not_plain += [prefix + path for path in filter(counts, found.not_plain)]
            for path in filter(counts, found.constant):
                yield Parameter(position, path, *found.constant[path], path in found.set_by_reset)
        owners = {effects.name_of(watch.owner) for watch in self._watches}
        for number, path in enumerate(may_vary):
            name = next((part for part in path.split(".") if part not in owners), "step")
            if not any(watch.knows(name) for watch in self._watches):
                known = sorted({key for watch in self._watches for key in vars(watch.owner)})
                self._subject.spec.problems.add(
                    ("may_vary", number), unknown("attribute", name, known)
                )

    def _enter(self, phase: Phase) -> None:
        for watch in self._watches:
            watch.enter(phase)

    def _look(self, *, thoroughly: bool = False) -> None:
        self._enter("idle")
        for watch in self._watches:
            watch.look(thoroughly=thoroughly)


_STATE_FUNCTIONS = ("label_fn", "transition_label_fn", "state_fn")
