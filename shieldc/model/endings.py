"""Refuse a model that goes on where the simulator ends, if the shield would be wrong for it."""

import numpy as np

from shieldc.model.probe import Probed
from shieldc.spec.document import Spec
from shieldc.text import listed
from shieldc_runtime import Shield
from shieldc_runtime.core.records import Ints

_STATES_SHOWN = 200


def check_endings(shield: Shield, spec: Spec, probed: Probed) -> None:
    """Raise `SpecError` for an ending that the probe saw, that is undeclared and that matters."""
    if not probed.terminated.any():
        return
    model, monitor = shield.model, shield.monitor
    ended = np.unique(probed.outcomes[probed.terminated])
    ended = ended[~model.absorbs(model.table.targets[ended], np.ones(len(ended), bool))]
    went_on = probed.outcomes[~probed.terminated]
    states, letters = model.table.targets[ended], model.letters_of(ended)
    after = monitor.transitions[:, letters]
    unviolated = ~monitor.accepting[after]
    # A certain shield never goes where it loses, so what is owed there does not matter.
    winning = shield.winning_region[after * shield.n_states + states]
    entered = winning | shield.guarantee.ends_episodes
    dead_end = unviolated.any(axis=0) & model.dynamics.dead_ends()[states]
    owing = (unviolated & entered & ~monitor.safe_endings[:, letters]).any(axis=0)
    if not (dead_end | owing).any():
        return
    example = model.states.name(int(states[(dead_end | owing).argmax()]))
    remedy = _remedy(shield, spec, np.unique(states), model.table.targets[went_on])
    if dead_end.any():
        harm = "has no action there, so the shield would block the way in as a dead end"
    else:
        harm = "goes on from there, so an episode could end with the property unmet"
        remedy += " Or, if any ending may leave it unmet: `on_termination: stop`."
    raise spec.problems.fatal(
        ("terminal",), f"the simulator ends episodes in {example}, but the model {harm}. {remedy}"
    )


def _remedy(shield: Shield, spec: Spec, endings: Ints, others: Ints) -> str:
    labelling = shield.model.labelling
    at_endings, elsewhere = (
        [labelling.sets[letter] for letter in np.unique(labelling.of_state[states])]
        for states in (endings, others)
    )
    only_at_endings = frozenset().union(*at_endings).difference(*elsewhere)
    declared = [] if spec.terminal is None else [spec.terminal.text(nested=True)]
    if all(labels & only_at_endings for labels in at_endings):
        names = (name if name.isidentifier() else f'("{name}")' for name in sorted(only_at_endings))
        return f"Add `terminal: {' | '.join([*declared, *names])}`."
    seen = listed(endings.tolist(), _STATES_SHOWN)
    return (
        f"Add `terminal: {' | '.join([*declared, 'ended'])}`, with a label that holds wherever "
        f"episodes end. Those seen are `ended: {{states: [{seen}]}}`."
    )
