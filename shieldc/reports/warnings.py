"""Look for signs that a sound shield is not the one that its author meant."""

from collections.abc import Iterator

import numpy as np

from shieldc.solve.game import Game
from shieldc.solve.reach import BLOCKED_ACTION, ENDING, out_of_reach
from shieldc.spec.deadlines import first_arrivals
from shieldc_runtime import Shield


def warnings_about(shield: Shield) -> Iterator[str]:
    """Yield a message for each sign that the shield is not what its author meant."""
    model, starts = shield.model, shield.product_starts
    good_starts = starts[shield.can_start(starts)]
    if len(good_starts) < len(model.starts):
        yield "some start states lose. A reset into one of them raises."
    for guard in shield.origin.get("read_only_at_reset", ()):
        yield (
            f"`{guard}` is checked only at reset, as it is outside the G or other operator before "
            "it. To check it at every step, put it inside parentheses, as in G(a & b)."
        )
    explored = shield.origin.get("explored", {})
    if explored.get("further_resets_unexplored"):
        yield (
            "the last resets were still finding new layouts: {further_resets_unexplored} of "
            "{further_resets} further seeds start in a state that was not explored, where a reset "
            "will raise. Raise `explore.resets` above {resets:,}.".format(**explored)
        )
    if shield.horizon is not None and not can_violate_within(shield, shield.horizon):
        yield (
            f"the monitor cannot reach a violation in {shield.horizon:,} steps, so the horizon "
            "ends every episode before the property can matter."
        )

    if not model.dynamics.has_single_targets:  # A search would have to list every target.
        if shield.safe_actions.sum() == shield.winning_region.sum() * shield.n_actions > 0:
            yield "nothing is blocked anywhere. Check that the property says what you mean."
        return
    can_end = shield.horizon is None and _has_safe_ending(shield)
    sought = ENDING * can_end | BLOCKED_ACTION * (shield.risk is None)
    if not sought or not len(good_starts):
        return
    game = Game.of(model, shield.monitor)
    missing = out_of_reach(game, shield.widest_masks(), good_starts, sought)
    if missing & BLOCKED_ACTION:
        yield (
            "nothing is blocked in any state that play can reach. Check that the property says "
            "what you mean (in LTL, what is to hold at every step needs a G)."
        )
    if missing & ENDING:
        yield (
            "the shield leaves no ending in reach: it is safe only by never finishing an episode. "
            "A `risk`, or a larger one, lets the policy take chances."
        )


def _has_safe_ending(shield: Shield) -> bool:
    """Tell whether the model has an ending that need not violate, unlike a crash."""
    model, monitor = shield.model, shield.monitor
    if model.ends is None:
        return False
    may_be_safe = np.asarray(monitor.safe_endings[~monitor.accepting].any(axis=0))
    return bool(may_be_safe[model.letters_of(np.flatnonzero(model.ends))].any())


def can_violate_within(shield: Shield, steps: int) -> bool:
    """Tell whether any `steps` letters at all take the monitor from a start to a violation."""
    arrivals = first_arrivals(shield.monitor, shield.product_starts // shield.n_states)
    return bool((arrivals[shield.monitor.accepting] <= steps).any())
