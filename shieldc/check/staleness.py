"""Tell whether a shield is still what its spec and environment give, without solving."""

from collections.abc import Mapping

import numpy as np

from shieldc import limits
from shieldc.errors import SpecError
from shieldc.model.endings import check_endings
from shieldc.model.problem import pose
from shieldc.simulator.environment import EnvSource, open_environment
from shieldc.sources.choice import source_for
from shieldc.sources.source import Workers
from shieldc.spec.document import SpecSource, read_spec
from shieldc_runtime import Shield
from shieldc_runtime.artifact.codec import encode_problem
from shieldc_runtime.artifact.hashing import PART_NAMES, part_hashes
from shieldc_runtime.core.compiled import FORMAT_VERSION
from shieldc_runtime.core.model import Model, Monitor


def changed_parts(
    shield: Shield, source: SpecSource, env: EnvSource, env_kwargs: Mapping[str, object] | None
) -> list[str]:
    """Name the parts of a shield that its spec now gives differently."""
    spec = read_spec(source)
    if shield.format_version < FORMAT_VERSION:
        return [
            f"format (it has {shield.format_version}, which ties less than {FORMAT_VERSION} does)"
        ]
    with open_environment(spec, env, env_kwargs) as environment:
        # The same probe as at synthesis shows the same starts.
        steps = shield.origin.get("probe_steps", limits.PROBE_STEPS)
        problem = pose(source_for(spec, environment), steps, Workers())

    def differing(model: Model, monitor: Monitor) -> set[str]:
        terms = spec.fields.risk, spec.fields.horizon
        encoded = encode_problem(model, monitor, problem.ties, terms, FORMAT_VERSION)
        now = part_hashes(encoded)
        return {part for part in PART_NAMES if now.get(part) != shield.hashes.get(part)}

    changed = differing(problem.model, problem.monitor)
    if not changed:
        check_endings(shield, spec, problem.probed)

    # One change shows in several hashes. Name the cause, not what follows from it.
    old, new = shield.model.labelling, problem.model.labelling
    if "support" in changed:
        changed -= {"probabilities", "rewards"}
        if old.letters == new.letters and np.array_equal(old.of_state, new.of_state):
            changed -= {"labels"}
    if old.letters != new.letters:
        changed.discard("monitor")
        try:  # Compare the monitors over the shield's own letters.
            if "monitor" in differing(shield.model, spec.monitor(old)):
                changed.add("monitor")
        except SpecError:
            changed.add("monitor")
    return [name for part, name in PART_NAMES.items() if part in changed]
