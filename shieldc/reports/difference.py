"""Find the actions that became allowed or blocked between two shields."""

from dataclasses import dataclass, field

import numpy as np

from shieldc import limits
from shieldc.names import Names
from shieldc.text import as_lines
from shieldc_runtime import Shield
from shieldc_runtime.artifact.hashing import PART_NAMES
from shieldc_runtime.core.records import Ints
from shieldc_runtime.shield import Path, as_shield

_EXAMPLES = 8


@dataclass
class Changes:
    """The number of table entries that changed in one direction, and the first few of them."""

    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Difference:
    """The result of `diff`, which prints as a report."""

    same: bool
    changed: list[str]  # the parts whose hashes differ
    notes: list[str]
    allowed: Changes | None  # None if the tables cannot be lined up
    blocked: Changes | None

    def __str__(self) -> str:
        if self.same:
            return "The shields are the same."
        lines = [f"changed: {', '.join(self.changed)}", *self.notes]
        for title, changes in (("newly allowed", self.allowed), ("newly blocked", self.blocked)):
            if changes is not None:
                lines += [f"{title}: {changes.count:,}", *(f"  {e}" for e in changes.examples)]
                if changes.count > len(changes.examples):
                    lines.append(f"  and {changes.count - len(changes.examples):,} more")
        return as_lines(lines)


def diff(old: Shield | Path, new: Shield | Path) -> Difference:
    """Compare two shields, and list the actions that became allowed or blocked.

    Where the monitors differ, states of theirs that the same history reaches are compared.

    Args:
        old: The earlier shield, or the path of its artifact.
        new: The later shield, or the path of its artifact.

    Raises:
        ArtifactError: An artifact cannot be read.
    """
    old, new = as_shield(old), as_shield(new)
    if old.digest == new.digest:
        return Difference(True, [], [], Changes(), Changes())
    parts = PART_NAMES | {"tables": "safe actions or risk bounds"}
    changed = [name for part, name in parts.items() if old.hashes.get(part) != new.hashes.get(part)]
    states = _shared_states(old, new)
    pairs = None if states is None else _monitor_pairs(old, new, states)
    if states is None or pairs is None:
        cause = "states or actions differ" if states is None else "monitors are too large"
        note = f"The tables cannot be lined up, as their {cause}: {old!r} became {new!r}."
        return Difference(False, changed, [note], None, None)

    notes = []
    if old.risk is not None or new.risk is not None:
        notes.append(
            f"risk: {old.risk or 0:g} -> {new.risk or 0:g}; "
            f"horizon: {old.horizon or 'none'} -> {new.horizon or 'none'}. "
            "Actions are compared at the most allowance that an episode starts with."
        )
    numbers = np.arange(new.n_states)[states[1]]
    shared = len(numbers)
    if shared != old.n_states or shared != new.n_states:
        notes.append(
            f"{new.n_states - shared:,} states are new, {old.n_states - shared:,} are gone."
        )
    allowed, blocked = Changes(), Changes()
    names = Names(new)
    # Eight entries to a byte, since each row of one table may meet every row of the other.
    old_rows, new_rows = (
        np.packbits(
            s.widest_masks()
            .reshape(-1, s.n_states, s.n_actions)[:, own]
            .reshape(-1, shared * s.n_actions),
            axis=1,
        )
        for s, own in zip((old, new), states, strict=True)
    )
    for new_q, old_qs in pairs.items():
        before, after = old_rows[old_qs], new_rows[new_q]
        always, ever = np.bitwise_and.reduce(before), np.bitwise_or.reduce(before)
        for changes, found in ((allowed, after & ~always), (blocked, ever & ~after)):
            changes.count += int(np.bitwise_count(found).sum())
            if wanted := _EXAMPLES - len(changes.examples):
                for choice in np.flatnonzero(np.unpackbits(found))[:wanted].tolist():
                    differs = (before[:, choice // 8] ^ after[choice // 8]) & 128 >> choice % 8
                    was = old.monitor.names[old_qs[differs.argmax()]]
                    row, action = divmod(choice, new.n_actions)
                    where = names.product_state(new_q * new.n_states + int(numbers[row]))
                    renamed = f" (was {was!r})" if was != new.monitor.names[new_q] else ""
                    changes.examples.append(f"{names.action(action)} in {where}{renamed}")
    return Difference(False, changed, notes, allowed, blocked)


_States = tuple[Ints | slice, Ints | slice]


def _shared_states(old: Shield, new: Shield) -> _States | None:
    """Return the numbers, in each shield, of the states that both have."""
    before, after = old.model.states.identities, new.model.states.identities
    if (before is None) != (after is None) or old.model.states.layout != new.model.states.layout:
        return None
    first, second = old.model.actions, new.model.actions
    if not (first.agrees_with(second) and second.agrees_with(first)):
        return None
    if before is None or after is None:
        return (slice(None), slice(None)) if old.n_states == new.n_states else None
    numbers = {identity: state for state, identity in enumerate(after)}
    found = np.array([numbers.get(identity, -1) for identity in before])
    return np.flatnonzero(found >= 0), found[found >= 0]


def _monitor_pairs(old: Shield, new: Shield, states: _States) -> dict[int, list[int]] | None:
    """Return, for each state of the new monitor, where the same histories take the old one."""
    first, second = old.monitor, new.monitor
    if (
        old.hashes["monitor"] == new.hashes["monitor"]
        and old.hashes["labels"] == new.hashes["labels"]
    ):
        return {q: [q] for q in range(first.n_states)}
    old_letters, new_letters = _letter_pairs(old, new, states)
    tables = first.marked_transitions()[:, old_letters], second.marked_transitions()[:, new_letters]
    distinct = np.unique(np.vstack(tables), axis=1)
    left, right = distinct[: first.n_states].tolist(), distinct[first.n_states :].tolist()
    found, pending = {second.initial: {first.initial}}, [(first.initial, second.initial)]
    for old_q, new_q in pending:
        for pair in zip(left[old_q], right[new_q], strict=True):
            if -1 not in pair and pair[0] not in (met := found.setdefault(pair[1], set())):
                met.add(pair[0])
                pending.append(pair)
        if len(pending) > limits.MONITOR_PAIRS:
            return None
    return {new_q: sorted(old_qs) for new_q, old_qs in found.items()}


def _letter_pairs(old: Shield, new: Shield, states: _States) -> tuple[Ints, Ints]:
    """Return the pairs of letters that the two shields give to one state, or to one outcome."""
    before, after = old.model, new.model
    width = len(after.labelling.letters)

    def distinct(old_letters: Ints, new_letters: Ints) -> Ints:
        return np.unique(old_letters.astype(np.int64) * width + new_letters)

    pairs = [distinct(before.labelling.of_state[states[0]], after.labelling.of_state[states[1]])]
    if before.labelling.of_outcome is not None or after.labelling.of_outcome is not None:
        dynamics, renumbered = before.dynamics, np.full(old.n_states, -1)
        renumbered[states[0]] = np.arange(new.n_states)[states[1]]
        rewards = dynamics.rewards if before.signals == after.signals else None
        for block, choices in dynamics.blocks():
            sources, actions = np.divmod(choices, old.n_actions)
            shared = renumbered[sources] >= 0
            outcomes = np.arange(block.start, block.stop)[shared]
            matching = after.match(
                (renumbered[sources] * old.n_actions + actions)[shared],
                renumbered[dynamics.first_targets[outcomes]],
                None if rewards is None else rewards[outcomes],
                None if before.ends is None else before.ends[outcomes],
            )
            found = matching >= 0
            letters = before.letters_of(outcomes[found]), after.letters_of(matching[found])
            pairs.append(distinct(*letters))
    return np.divmod(np.unique(np.concatenate(pairs)), width)
