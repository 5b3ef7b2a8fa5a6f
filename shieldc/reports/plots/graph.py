"""Draw a monitor as a graph."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from shieldc.text import shortened
from shieldc_runtime import Shield
from shieldc_runtime.core.records import Bools

_MAX_STATES = 16
_MAX_LETTERS = 256
_BEND = 0.18


def draw_monitor(axes: Axes, shield: Shield) -> None:
    """Draw the monitor's first states on a circle, with a guard on each arrow between them."""
    monitor, letters = shield.monitor, shield.model.labelling.sets
    by_importance = [monitor.initial, *np.flatnonzero(monitor.accepting)[:2].tolist()]
    shown = sorted(list(dict.fromkeys([*by_importance, *range(monitor.n_states)]))[:_MAX_STATES])
    angles = np.pi - 2 * np.pi * np.arange(len(shown)) / len(shown)
    places = dict(zip(shown, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    boxes = {}
    for q, (x, y) in places.items():
        style = {
            "boxstyle": "round,pad=0.45",
            "facecolor": "#eebbc4" if monitor.accepting[q] else "#e6edf3",
            "linewidth": 2.2 if q == monitor.initial else 0.8,
        }
        name = fill(shortened(monitor.names[q], 48), 16)
        boxes[q] = axes.text(x, y, name, ha="center", va="center", bbox=style, size=8)
    for q, start in places.items():
        for target in sorted(places.keys() & set(monitor.transitions[q].tolist()) - {q}):
            end = places[target]
            arrow = {
                "arrowstyle": "-|>",
                "connectionstyle": f"arc3,rad={_BEND}",
                "patchA": boxes[q].get_bbox_patch(),
                "patchB": boxes[target].get_bbox_patch(),
                "color": "#5b6b78",
            }
            axes.annotate("", end, start, arrowprops=arrow)
            x, y = (start + end) / 2 + _BEND / 2 * (end - start)[::-1] * [1, -1]
            guard = fill(shortened(describe(letters, monitor.transitions[q] == target), 40), 20)
            backdrop = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(x, y, guard, ha="center", va="center", size=7, bbox=backdrop)
    part = f": {len(shown)} of {monitor.n_states:,} states" if len(shown) < monitor.n_states else ""
    axes.set(title=f"monitor{part}", xlim=(-1.4, 1.4), ylim=(-1.25, 1.25), aspect="equal")
    axes.set_axis_off()


def describe(letters: tuple[frozenset[str], ...], chosen: Bools) -> str:
    """Return a short guard that holds on the chosen letters, and on no other that occurs."""
    labels = sorted(frozenset().union(*letters))
    if max(len(letters), len(labels)) > _MAX_LETTERS:
        return f"{chosen.sum():,} letters"
    truth = np.array([[label in letter for label in labels] for letter in letters], bool)
    covered, cases = ~chosen, []
    while not covered.all():
        letter = truth[covered.argmin()]
        agrees, needed = truth == letter, np.ones(len(labels), bool)
        for label in np.argsort(letter, kind="stable"):  # Negations are the first to go.
            needed[label] = False
            needed[label] = agrees[~chosen][:, needed].all(axis=1).any()
        covered = covered | agrees[:, needed].all(axis=1)
        negated = [f"!({label})" if " " in label else f"!{label}" for label in labels]
        literals = (labels[i] if letter[i] else negated[i] for i in np.flatnonzero(needed))
        cases.append(" & ".join(literals) or "true")
    return " | ".join(cases)
