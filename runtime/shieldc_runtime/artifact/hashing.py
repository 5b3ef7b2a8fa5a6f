"""The hashes of an artifact's parts, and its digest. docs/artifact.md specifies them."""

from collections.abc import Mapping
from hashlib import sha256

import numpy as np

from shieldc_runtime.artifact.datasets import DATASETS, encode_dynamics
from shieldc_runtime.core.cores import map_on_cores
from shieldc_runtime.core.records import Array
from shieldc_runtime.core.successors import Dynamics

# Describes the shield and its making, so it has a checksum and stays out of the digest.
DESCRIPTIVE_PART = "about"
# The parts that a shield is solved from, as reports name them.
PART_NAMES = {
    "support": "dynamics",
    "probabilities": "dynamics (probabilities)",
    "rewards": "dynamics (rewards)",
    "labels": "labels",
    "starts": "start states",
    "monitor": "property",
    "risk": "property (risk or horizon)",
    "environment": "environment (code, parameters, map, wrappers or source of states)",
}
_WORTH_THREADS = 1 << 21


def part_hashes(datasets: Mapping[str, Array]) -> dict[str, str]:
    """Return a hash for each part of an artifact that has a dataset among these."""
    names = sorted(datasets, key=lambda name: -datasets[name].nbytes)
    arrays = [datasets[name] for name in names]
    descriptions = map_on_cores(_describe, arrays, is_large=arrays[0].nbytes >= _WORTH_THREADS)
    lines: dict[str, str] = {}
    for name, description in sorted(zip(names, descriptions, strict=True)):
        part = DATASETS[name].part
        lines[part] = lines.get(part, "") + f"{name} {description}\n"
    return {part: sha256(lines[part].encode()).hexdigest() for part in sorted(lines)}


def dynamics_hashes(dynamics: Dynamics) -> dict[str, str]:
    """Return the hashes of a transition table's support, probabilities and rewards."""
    return part_hashes(encode_dynamics(dynamics))


def digest_of(hashes: Mapping[str, str]) -> str:
    """Combine the hashes of all parts that decide behaviour into one."""
    lines = (f"{part} {hashes[part]}\n" for part in sorted(hashes) if part != DESCRIPTIVE_PART)
    return sha256("".join(lines).encode()).hexdigest()


def _describe(array: Array) -> str:
    content = sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
    return f"{array.dtype.str} {'x'.join(map(str, array.shape))} {content}"
