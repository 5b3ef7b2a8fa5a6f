"""Write the product as an MDP in the Unified Markov Binary format, for Storm and PRISM.

The format is specified at https://github.com/pmc-tools/umb. Product states keep their numbers.
Two sinks follow them: one for safe endings, and one for unsafe endings and dead ends.
"""

import io
import json
import pathlib
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

import numpy as np

import shieldc_runtime
from shieldc import progress
from shieldc.exporters.room import announce
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.artifact.files import replacing
from shieldc_runtime.core.model import product
from shieldc_runtime.core.records import Array, Bools, Ints
from shieldc_runtime.core.successors import MAX_ENTRIES
from shieldc_runtime.shield import Path

_STATES = "state-to-choices.bin"
_CHOICES = "choice-to-branches.bin"
_ACTIONS = "actions/choices/values.bin"
_TARGETS = "branch-to-target.bin"
_CHANCES = "branch-to-probability.bin"
_TYPES = {_STATES: "<u8", _CHOICES: "<u8", _ACTIONS: "<u4", _TARGETS: "<u8", _CHANCES: "<f8"}


def write(shield: Shield, path: Path) -> None:
    """Write the whole game, unshielded, so that a model checker can solve it for itself."""
    if (size := int(shield.model.dynamics.sizes().sum())) > MAX_ENTRIES:
        raise ArgumentError(
            f"Listed cell by cell, this grid has {size:,} outcomes: too many to export."
        )
    n_live = int(np.count_nonzero(~shield.monitor.accepting))
    n_choices = int(np.count_nonzero(shield.model.dynamics.enabled()))
    n_violated = (shield.monitor.n_states - n_live) * shield.n_states
    announce(path, n_live * (16 * size + 12 * n_choices + 8 * shield.n_states) + 36 * n_violated, 2)
    with replacing(path) as stream, ExitStack() as stack:
        # A tar file wants each member's size first, and the product may not fit in memory.
        folder = pathlib.Path(stream.name).parent
        files = {name: stack.enter_context(TemporaryFile(dir=folder)) for name in _TYPES}
        totals = dict.fromkeys((_STATES, _CHOICES), 0)
        for name in totals:
            files[name].write(bytes(8))
        for part in _parts(shield):
            for name, values in part.items():
                if name in totals:
                    values = totals[name] + np.cumsum(values)
                    totals[name] = int(values[-1])
                files[name].write(values.astype(_TYPES[name]).data)

        labels = _labels(shield)
        initial = np.zeros(len(labels["violation"]), bool)
        initial[shield.product_starts] = True
        index = _index(shield, len(initial), totals[_STATES], totals[_CHOICES], list(labels))
        members: dict[str, IO[bytes]] = {
            "index.json": io.BytesIO(json.dumps(index, indent=1).encode()),
            "state-is-initial.bin": _bits(initial),
            **files,
        }
        for name, holds in labels.items():
            members[f"annotations/aps/{name}/states/values.bin"] = _bits(holds)
        with tarfile.open(fileobj=stream, mode="w") as archive:
            archive.copybufsize = 1 << 20  # type: ignore[attr-defined]
            for name, file in members.items():
                member = tarfile.TarInfo(name)
                member.size = file.seek(0, io.SEEK_END)
                file.seek(0)
                archive.addfile(member, file)


def _parts(shield: Shield) -> Iterator[dict[str, Array]]:
    """Yield the next values of each file, piece by piece. Offsets are given as lengths."""
    model, size = shield.model, shield.n_states
    ended = len(shield.winning_region)
    failed = ended + 1
    with progress.stage("Exporting", ended) as advance:
        for q, violated in enumerate(shield.monitor.accepting):
            for batch in product.batches(model, np.arange(q * size, (q + 1) * size)):
                yield _loops(batch) if violated else _choices(shield, batch, ended, failed)
                advance(len(batch))
    yield _loops(np.array([ended, failed]))


def _loops(states: Ints) -> dict[str, Array]:
    ones = np.ones(len(states), np.int64)
    return {_STATES: ones, _CHOICES: ones, _ACTIONS: ones - 1, _TARGETS: states, _CHANCES: ones}


def _choices(shield: Shield, states: Ints, ended: int, failed: int) -> dict[str, Array]:
    found = product.successors(shield.model, shield.monitor, states)
    targets = np.where(found.ends, np.where(found.violates, failed, ended), found.targets)
    lengths = np.diff(found.indptr).reshape(len(states), -1)
    dead_ends = np.flatnonzero(~lengths.any(axis=1))
    lengths[dead_ends, 0] = 1
    at = found.indptr[dead_ends * shield.n_actions]
    return {
        _STATES: np.count_nonzero(lengths, axis=1),
        _CHOICES: lengths[lengths > 0],
        _ACTIONS: lengths.nonzero()[1],
        _TARGETS: np.insert(targets, at, failed),
        _CHANCES: np.insert(product.chances(shield.model, found), at, 1.0),
    }


def _labels(shield: Shield) -> dict[str, Bools]:
    stuck = shield.model.dynamics.dead_ends()
    return {
        "violation": np.append(np.repeat(shield.monitor.accepting, shield.n_states), [False, True]),
        "dead_end": np.append(np.tile(stuck, shield.monitor.n_states), [False, False]),
        "winning": np.append(shield.winning_region, [True, False]),
    }


def _bits(values: Bools) -> IO[bytes]:
    packed = np.packbits(values, bitorder="little").tobytes()
    return io.BytesIO(packed + bytes(-len(packed) % 8))


def _index(shield: Shield, states: int, choices: int, branches: int, labels: list[str]) -> object:
    flag = {"applies-to": ["states"], "type": {"type": "bool", "size": 1}}
    return {
        "format-version": 1,
        "format-revision": 0,
        "model-data": {"comment": f"The product of the shield {shield.digest}"},
        "file-data": {"tool": "shieldc", "tool-version": shieldc_runtime.__version__},
        "transition-system": {
            "time": "discrete",
            "#players": 1,
            "#states": states,
            "#initial-states": len(shield.model.starts),
            "#choices": choices,
            "#choice-actions": shield.n_actions,
            "#branches": branches,
            "#branch-actions": 0,
            "#observations": 0,
            "branch-probability-type": {"type": "double", "size": 64},
        },
        "annotations": {"aps": {name: {"alias": name, **flag} for name in labels}},
    }
