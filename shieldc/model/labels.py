"""Work out the labels of every state and outcome."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any, NoReturn

import numpy as np

from shieldc import progress
from shieldc.errors import Place
from shieldc.simulator.environment import Environment, Functions
from shieldc.simulator.user_code import blamed_on
from shieldc.sources.classes import Classes, LabelClasses, united, where
from shieldc.sources.source import Draft
from shieldc.sources.table import FIXED_LABELS
from shieldc.spec import schema
from shieldc.spec.document import Spec, is_state_label
from shieldc.spec.formula import Letters
from shieldc.text import listed, unknown
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.core import rows
from shieldc_runtime.core.actions import ActionSpace
from shieldc_runtime.core.model import (
    REWARD_TOLERANCE,
    Labelling,
    Letter,
    Model,
    classify,
    outcome_ends,
    same_reward,
)
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.successors import SuccessorSets
from shieldc_runtime.tables import read_tiles
from shieldc_runtime.ties.walk.memo import Memo


def label_model(spec: Spec, environment: Environment, draft: Draft, tiles: Ints | None) -> Model:
    """Add the spec's labels to a draft. The model has no starts yet."""
    functions, actions = environment.functions, environment.actions
    if draft.states.identities is not None:
        _refuse_numbered_states(spec)
    of_states = (
        where(name, _states_where(spec, ("labels", name), label, draft.dynamics.n_states, tiles))
        for name, label in spec.labels.items()
        if is_state_label(label)
    )
    states, unlabelled_states = united(chain([draft.labels], of_states)), None
    if draft.ending_in is not None:
        unlabelled_states = _unlabelled_states(spec, states)
        draft = draft._replace(dynamics=draft.ending_in(int(unlabelled_states.argmax())))
    dynamics = draft.dynamics
    terminal = _terminal_states(spec, dynamics, states)
    ends = outcome_ends(dynamics, terminal)
    outcomes = _call_transition_label_fn(spec, functions, draft, ends)
    if declared := {n: label for n, label in spec.labels.items() if not is_state_label(label)}:
        of_outcomes = (
            where(name, _outcomes_where(spec, ("labels", name), label, draft, ends, actions))
            for name, label in declared.items()
        )
        outcomes = united(chain([outcomes] if outcomes else [], of_outcomes))
    labelling = _letters(dynamics, states, outcomes)
    _check_uses(spec, functions, labelling)
    _check_distinguishable(spec, dynamics, labelling)
    reads_reward = spec.reads_reward and dynamics.rewards is not None
    starts = np.zeros(0, np.int32)
    return Model(
        dynamics,
        labelling,
        starts,
        terminal,
        reads_reward,
        draft.states,
        actions,
        signals=draft.signals,
        outsider_actions=draft.outsider_actions,
        unlabelled_states=unlabelled_states,
    )


def _unlabelled_states(spec: Spec, states: LabelClasses) -> Bools:
    """Tell in which states an ending with no target may be seen: those with no label in use."""
    spec.resolve(frozenset[str]().union(*states.values))
    used = {label for _, label in spec.label_uses()}
    is_blank = np.array([used.isdisjoint(labels) for labels in states.values])[states.codes]
    for label in spec.labels.values():
        is_blank[[state for state in label.to_states or () if state < len(is_blank)]] = False
    if spec.fields.transition_label_fn is not None or not is_blank.any():
        raise spec.problems.fatal(
            ("env",),
            "the table has endings with a placeholder for their target, but the labels depend on "
            "where an episode ends. Give those endings their real targets.",
        )
    blank: Bools = is_blank
    return blank


def map_checker(spec: Spec, simulator: object, tiles: Ints | None) -> Callable[[], None]:
    """Return a function that raises once the tiles that labels read have moved."""
    read = [ord(tile) for label in spec.labels.values() for tile in label.tiles or ()]
    memo = Memo(getattr(simulator, "desc", None) if read else None)

    def check() -> None:
        if read and tiles is not None and memo.may_differ(getattr(simulator, "desc", None)):
            now = read_tiles(simulator, tiles.size)
            if now is None or any(((now.ravel() == t) != (tiles.ravel() == t)).any() for t in read):
                raise ModelMismatchError(f"a reset changed the map's labels. {FIXED_LABELS}")

    return check


def _refuse_numbered_states(spec: Spec) -> None:
    reason = (
        "here the search numbers the states, in an order of its own. Compare a variable of "
        "`state`, or use explore.label_fn."
    )
    for name, label in spec.labels.items():
        for key in sorted(label.model_fields_set & {"tiles", "states", "from_states", "to_states"}):
            spec.problems.add(("labels", name, key), f"{key} cannot be used: {reason}")
    spec.problems.raise_any()


def _mask_of(spec: Spec, place: Place, numbers: list[int], size: int, noun: str) -> Bools:
    chosen = np.zeros(size, bool)
    if max(numbers, default=0) < size:
        chosen[np.fromiter(numbers, np.intp, len(numbers))] = True
        return chosen
    stray = listed([number for number in numbers if number >= size])
    spec.problems.add(place, f"there is no {noun} {stray}. The model has {noun}s 0 to {size - 1}.")
    return ~chosen  # Once its mistake is noted, a label must not be reported as true nowhere too.


def _states_where(
    spec: Spec, place: Place, label: schema.Label, n_states: int, tiles: Ints | None
) -> Bools:
    holds = np.ones(n_states, bool)
    if label.states is not None:
        holds &= _mask_of(spec, (*place, "states"), label.states, n_states, "state")
    if label.tiles is not None and tiles is None:
        spec.problems.add(
            (*place, "tiles"),
            "tiles needs an env.desc with one tile per state, which this environment lacks. "
            "Use `states` or `label_fn`.",
        )
    elif label.tiles is not None and tiles is not None:
        holds &= np.isin(tiles.ravel(), list(map(ord, "".join(label.tiles))))
        for tile in label.tiles:
            other_case = tile.swapcase()
            if len(tile + other_case) == 2 and ord(tile) not in tiles and ord(other_case) in tiles:
                spec.problems.add(
                    (*place, "tiles"), f"the map has no {tile!r}. Did you mean {other_case!r}?"
                )
    return holds


def _outcomes_where(
    spec: Spec,
    place: Place,
    label: schema.Label,
    draft: Draft,
    ends: Bools | None,
    actions: ActionSpace,
) -> Bools:
    dynamics, signals = draft.dynamics, draft.signals
    n_states, n_actions = dynamics.n_states, dynamics.n_actions
    choices = np.ones((n_states, n_actions), bool)
    if label.actions is not None:
        choices &= _actions_where(spec, (*place, "actions"), label.actions, actions)
    if label.from_states is not None:
        sources = _mask_of(spec, (*place, "from_states"), label.from_states, n_states, "state")
        choices &= sources[:, None]
    holds = np.repeat(choices.ravel(), np.diff(dynamics.indptr))
    if label.to_states is not None:
        targets = _mask_of(spec, (*place, "to_states"), label.to_states, n_states, "state")
        holds &= targets[dynamics.first_targets]
    if label.terminated is not None and ends is None:
        message = "the model declares no termination. Use a state label."
        spec.problems.add((*place, "terminated"), message)
    elif label.terminated is not None and ends is not None:
        holds &= np.where(ends, True in label.terminated, False in label.terminated)
    if signals is not None and (codes := dynamics.rewards) is not None:
        if label.info is not None:
            holds &= np.any([signals.has_info(codes, key) for key in label.info], axis=0)
        if label.reward is not None:
            holds &= np.any([signals.has_reward(codes, value) for value in label.reward], axis=0)
    elif label.reward is not None and dynamics.rewards is None:
        message = "the model declares no rewards. Label states or actions instead."
        spec.problems.add((*place, "reward"), message)
    elif label.reward is not None and dynamics.rewards is not None:
        for first in range(0, len(holds), rows.BLOCK_ENTRIES):
            block = slice(first, first + rows.BLOCK_ENTRIES)
            rewards = dynamics.rewards[block]
            holds[block] &= np.any([same_reward(value, rewards) for value in label.reward], axis=0)
    return holds


def _actions_where(spec: Spec, place: Place, given: Any, actions: ActionSpace) -> Bools:
    chosen, parts = np.ones(actions.count, bool), actions.parts
    if not isinstance(given, dict):
        if len(parts) <= 1:
            return _mask_of(spec, place, given, actions.count, "action")
        first = next(iter(parts))
        example = f"{{{first}: {parts[first][0]}}}"
        spec.problems.add(place, f"these actions have parts. Say which is meant, as in {example}.")
    elif not parts:
        spec.problems.add(place, "these actions have no parts. Give their numbers.")
    else:
        for name, values in given.items():
            if name not in parts:
                kind = "member" if actions.team else "part"
                spec.problems.add(place, unknown(kind, name, list(parts)))
                continue
            own = parts[name]
            if stray := sorted(set(values) - set(own.tolist())):
                spec.problems.add(place, f"{name} has no action {listed(stray)}.")
            chosen &= np.isin(own, values) | bool(stray)
    return chosen


def _terminal_states(spec: Spec, dynamics: SuccessorSets, states: LabelClasses) -> Bools | None:
    if spec.terminal is None:
        return None
    if dynamics.terminated is not None:
        spec.problems.add(
            ("terminal",), "this model declares its own termination. Remove `terminal`."
        )
        return None
    return spec.terminal.holds(Letters(states.values))[states.codes]


class _OpaqueState:
    """Stands for a state whose number, given by a search, would be misread."""

    def _refuse(self, *_: object) -> NoReturn:
        raise ModelError(
            "it looks at a state, but here the search numbers the states in an order of its own. "
            "Label states with explore.label_fn, and join the labels in the property."
        )

    __eq__ = __ne__ = __hash__ = __bool__ = __index__ = __str__ = __repr__ = _refuse


def for_labels(states: StateMap, numbers: list[int]) -> Iterable[object]:
    """Return states as a transition label function may see them."""
    return numbers if states.identities is None else [_OpaqueState()] * len(numbers)


def _call_transition_label_fn(
    spec: Spec, functions: Functions, draft: Draft, ends: Bools | None
) -> LabelClasses | None:
    label_fn, dynamics = functions.transition_label_fn, draft.dynamics
    if label_fn is None:
        return None

    def results(advance: progress.Advance) -> Iterator[Iterator[object]]:
        for block, choices in dynamics.blocks():
            states, actions = np.divmod(choices, dynamics.n_actions)
            yield map(
                label_fn,
                for_labels(draft.states, states.tolist()),
                actions.tolist(),
                for_labels(draft.states, dynamics.first_targets[block].tolist()),
                repeat(None) if dynamics.rewards is None else dynamics.rewards[block].tolist(),
                repeat(False) if ends is None else ends[block].tolist(),
            )
            advance(len(states))

    with (
        blamed_on(spec, "transition_label_fn"),
        progress.stage("Labelling outcomes", dynamics.n_outcomes) as advance,
    ):
        return Classes(*classify(chain.from_iterable(results(advance))))


def _letters(
    dynamics: SuccessorSets, states: LabelClasses, outcomes: LabelClasses | None
) -> Labelling:
    of_state = [Letter(tuple(sorted(labels))) for labels in states.values]
    of_outcome: list[Letter] = []
    if outcomes is not None and any(outcomes.values):
        pairs = Classes(states.codes[dynamics.first_targets], of_state).paired(outcomes)
        of_outcome = [Letter(target.state, tuple(sorted(own))) for target, own in pairs.values]
    every = {*of_state, *of_outcome}
    # An outcome can lead to states that have other labels than its first.
    if not dynamics.has_single_targets:
        every |= {
            Letter(target.state, own.transition) for target in of_state for own in set(of_outcome)
        }
    index = {letter: number for number, letter in enumerate(sorted(every))}

    def numbered(letters: list[Letter], codes: Ints) -> Ints:
        numbers = np.array([index[letter] for letter in letters], np.min_scalar_type(len(index)))
        return numbers[codes]

    return Labelling(
        tuple(index),
        numbered(of_state, states.codes),
        numbered(of_outcome, pairs.codes) if of_outcome else None,
    )


def _check_uses(spec: Spec, functions: Functions, labelling: Labelling) -> None:
    occurring = frozenset().union(*labelling.sets)
    of_transitions = {label for letter in labelling.letters for label in letter.transition}
    hint = " explore.label_fn is given the simulator." if functions.simulator_label_fn else ""
    if hint or functions.label_fn or functions.transition_label_fn:
        hint = f" No function gave it anywhere.{hint}"
    spec.resolve(occurring)
    spec.require_known_labels(occurring | set(spec.labels), hint)
    for place, label in spec.label_uses():
        if label in spec.labels and label not in occurring:
            spec.problems.add(
                ("labels", label),
                f"the label {label!r} is true nowhere in the model, so a property that uses it "
                "would guard against nothing. Check its values against the environment.",
            )
        if place == ("terminal",) and label in of_transitions:
            spec.problems.add(place, f"terminal takes state labels, but {label!r} is not one.")


def check_labels_occur(spec: Spec, model: Model) -> None:
    """Note each label in use that no episode can meet, as it holds at no start and no outcome."""
    labelling = model.labelling
    missing = {label: place for place, label in spec.label_uses() if place != ("terminal",)}
    blocks = range(0, model.dynamics.n_outcomes, rows.BLOCK_ENTRIES)
    by_block = (model.letters_of(slice(at, at + rows.BLOCK_ENTRIES)) for at in blocks)
    for letters in chain([labelling.of_state[model.starts]], by_block):
        for letter in np.flatnonzero(np.bincount(letters)):
            for label in labelling.sets[letter]:
                missing.pop(label, None)
        if not missing:
            return
    for label, place in missing.items():
        spec.problems.add(
            ("labels", label) if label in spec.labels else place,
            f"the label {label!r} holds only in states where no episode starts and no step "
            "arrives, so it would guard against nothing. If such a step puts the agent elsewhere, "
            "label the step itself, as in {reward: -100}.",
        )


def _check_distinguishable(spec: Spec, dynamics: SuccessorSets, labelling: Labelling) -> None:
    """Note outcomes with different labels that play cannot tell apart by what it observes."""
    letters, rewards, targets = labelling.of_outcome, dynamics.rewards, dynamics.first_targets
    if letters is None or rewards is None:
        return
    later = 1 + np.flatnonzero((targets[1:] == targets[:-1]) & (letters[1:] != letters[:-1]))
    later = later[same_reward(rewards[later - 1], rewards[later], 2.1 * REWARD_TOLERANCE)]
    later = later[dynamics.indptr[np.searchsorted(dynamics.indptr, later)] != later]
    if dynamics.terminated is not None:
        later = later[dynamics.terminated[later] == dynamics.terminated[later - 1]]
    if len(later):
        outcome = int(later[0])
        spec.problems.add(
            ("transition_label_fn",) if spec.fields.transition_label_fn else ("labels",),
            f"{dynamics.name_choice(rows.row_of(dynamics.indptr, outcome))} has two outcomes into "
            f"state {targets[outcome]} with different labels, whose rewards {rewards[outcome - 1]} "
            f"and {rewards[outcome]} are too close to tell apart at run time. Label them alike.",
        )
