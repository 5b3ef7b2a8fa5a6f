"""Whether a shield is still what its spec and environment give. Nothing is solved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shieldc import limits
from shieldc.errors import SpecError
from shieldc.model.endings import check_endings
from shieldc.model.environment import EnvSource, open_subject
from shieldc.spec.document import Spec, SpecSource, read_spec
from shieldc.synthesis import pose_game
from shieldc_runtime import Shield
from shieldc_runtime.hashing import PART_NAMES, part_hashes
from shieldc_runtime.layout import encode_monitor


def changed_parts(
    shield: Shield, source: SpecSource, env: EnvSource, env_kwargs: Mapping[str, Any] | None
) -> list[str]:
    spec = read_spec(source)
    with open_subject(spec, env, env_kwargs) as subject:
        # The same probe as at synthesis shows the same starts.
        steps = shield.origin.get("probe_steps", limits.PROBE_STEPS)
        draft, monitor = pose_game(subject, steps)
    model, binding = draft.model, draft.binding
    current = replace(
        shield,
        model=model,
        monitor=monitor,
        binding=binding,
        risk=spec.fields.risk,
        horizon=spec.fields.horizon,
    )
    changed = {part for part in PART_NAMES if current.hashes.get(part) != shield.hashes.get(part)}

    if shield.format_version == 1 and not draft.notes["starts_known"]:
        changed -= {"starts"}  # Another probe took that sample.
    if not changed:
        check_endings(shield, spec, draft.ended, draft.went_on)

    # One change shows in several hashes. Name the cause, not what follows from it.
    old, new = shield.model.labelling, model.labelling
    if "support" in changed:
        changed -= {"probabilities", "rewards"}
        if old.letters == new.letters and np.array_equal(old.of_state, new.of_state):
            changed -= {"labels"}
    if old.letters != new.letters:
        changed -= {"monitor"}
        changed |= set() if _same_property(shield, spec) else {"monitor"}
    return [name for part, name in PART_NAMES.items() if part in changed]


def _same_property(shield: Shield, spec: Spec) -> bool:
    """Whether the spec gives the shield's monitor over the shield's own letters."""
    try:
        monitor = spec.monitor(shield.model.labelling)
    except SpecError:
        return False
    if shield.format_version == 1:
        monitor = replace(monitor, deadline=None)
    return part_hashes(encode_monitor(monitor))["monitor"] == shield.hashes["monitor"]
