"""Judge real episodes by the labels that the spec's functions give now, not by the stored ones."""

from typing import SupportsFloat

from shieldc.model.labels import for_labels
from shieldc.sources.source import Source
from shieldc_runtime import Episode, Shield
from shieldc_runtime.core.model import label_set


class Referee:
    """Runs a monitor of its own beside each episode."""

    def __init__(self, shield: Shield, source: Source) -> None:
        self._shield, self._source, functions = shield, source, source.environment.functions
        self._transition_label_fn = functions.transition_label_fn
        label_fns = functions.label_fn, functions.simulator_label_fn, functions.transition_label_fn
        self._has_functions = any(label_fns)
        self._declared = frozenset(source.spec.labels)
        self._letters = {labels: n for n, labels in enumerate(shield.model.labelling.sets)}
        self.violated = False
        self.mislabelled: str | None = None  # the first step whose labels the shield has wrong

    def start(self, episode: Episode, observation: object) -> None:
        """Begin to judge an episode that has just been reset."""
        self._monitor_state, self._state = self._shield.monitor.initial, episode.state
        self._read(episode, observation, frozenset(), absorbs=False)

    def follow(
        self, episode: Episode, action: int, observation: object, reward: SupportsFloat, ended: bool
    ) -> None:
        """Judge the step that `episode` has just followed."""
        model, own = self._shield.model, frozenset[str]()
        absorbs = bool(ended and model.absorbs(episode.state, True))
        if self._transition_label_fn is not None:
            source, target = for_labels(model.states, [self._state, episode.state])
            paid = None if model.dynamics.rewards is None else float(reward)
            own = label_set(self._transition_label_fn(source, action, target, paid, absorbs))
        self._state = episode.state
        self._read(episode, observation, own, absorbs or (ended and model.claims_all_endings))

    def _read(
        self, episode: Episode, observation: object, live: frozenset[str], absorbs: bool
    ) -> None:
        monitor, letter = self._shield.monitor, episode.letter
        if self._has_functions:
            live |= episode.labels & self._declared
            live |= self._source.labels_now(observation, episode.state)
            if live != episode.labels:
                letter = self._letters.get(live, letter)
                self.mislabelled = self.mislabelled or (
                    f"in {self._shield.model.states.name(episode.state)} the spec's functions give "
                    f"the labels {sorted(live)}, but the shield has {sorted(episode.labels)}"
                )
        before = self._monitor_state
        self._monitor_state = monitor.transitions.item(before, letter)
        self.violated = monitor.accepting.item(self._monitor_state) or (
            absorbs and not monitor.safe_endings.item(before, letter)
        )
