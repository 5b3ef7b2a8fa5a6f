"""Encode and decode what is particular to format 3: the code and data that a model depends on."""

from math import inf, isinf
from typing import Any

from shieldc_runtime.artifact import format2
from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json, require
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.ties import (
    Binding,
    Bound,
    Dependencies,
    FunctionTie,
    Scope,
    StartTie,
    Ties,
)

_DEPENDENCIES, _SIGNATURES = "environment/dependencies", "environment/starts"
_KNOWN_CODE = "about/code"  # It differs by version of Python, so it stays out of the digest.


def encode(model: Model, monitor: Monitor, ties: Ties, names: dict[str, object]) -> Datasets:
    """Return this format's own datasets. `names` is what every format has in `about/names`."""
    tied = ties.dependencies
    assert isinstance(tied, Dependencies)
    datasets = format2.encode_shared(model, monitor, ties, names, {})
    scope = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in tied.scope._asdict().items()
        if name != "known_code"
    }
    stored = {
        "scope": scope,
        "bindings": tied.bindings,
        "state_roots": sorted(tied.state_roots),
        "label_functions": tied.label_functions,
        "draws_globally": tied.draws_globally,
        "starts": tied.starts and _encoded_starts(tied.starts),
    }
    if tied.starts is not None:
        datasets[_SIGNATURES] = tied.starts.signatures
    return datasets | {_DEPENDENCIES: as_json(stored), _KNOWN_CODE: as_json(tied.scope.known_code)}


def decode(reader: Reader, model: Model, monitor: Monitor) -> tuple[Model, Monitor, Ties]:
    """Read the ties to the environment, and add this format's fields to the model and monitor."""
    stored = reader.json(_DEPENDENCIES)
    scope = {
        name: frozenset(map(str, value)) if isinstance(value, list) else value
        for name, value in stored["scope"].items()
    }
    bindings = {
        path: Binding(str(text), str(value), *map(bool, flags))
        for path, (text, value, *flags) in stored["bindings"].items()
    }
    n_wrappers = len(reader.json("environment/ties")["wrappers"]["names"])
    owners = {path.partition(":")[0] for path in bindings if path.startswith("wrapper")}
    require(owners <= {f"wrapper{at}" for at in range(n_wrappers)}, _DEPENDENCIES)
    tied = Dependencies(
        Scope(**scope, known_code=reader.json(_KNOWN_CODE)),  # type: ignore[arg-type]
        bindings,
        stored["starts"] and _decoded_starts(stored["starts"], reader),
        frozenset(stored["state_roots"]),
        tuple(FunctionTie(*map(str, each)) for each in stored["label_functions"]),
        bool(stored["draws_globally"]),
    )
    return format2.decode_shared(reader, model, monitor, tied)


def _encoded_starts(tie: StartTie) -> dict[str, object]:
    def encoded(bound: Bound) -> list[object]:
        ends = [None if isinf(end) else end for end in (bound.low, bound.high)]  # JSON has no inf.
        return [bound.path, bound.position, *ends, bound.is_whole]

    return {
        "rule": tie.rule,
        "paths": sorted(tie.paths),
        "patterns": [list(map(encoded, pattern)) for pattern in tie.patterns],
        "pinned": sorted(tie.pinned),
        "only_start": tie.only_start,
        "decided": sorted(tie.decided),
        "numbered": sorted(tie.numbered),
    }


def _decoded_starts(stored: dict[str, Any], reader: Reader) -> StartTie:
    def decoded(path: str, at: int, low: float | None, high: float | None, is_whole: bool) -> Bound:
        ends = -inf if low is None else float(low), inf if high is None else float(high)
        return Bound(str(path), int(at), *ends, bool(is_whole))

    signatures = reader.array(_SIGNATURES, reader.datasets[_SIGNATURES].size)
    require((signatures[1:] > signatures[:-1]).all(), _SIGNATURES)
    require(stored["rule"] in ("by state", "together", "each"), _DEPENDENCIES)
    return StartTie(
        stored["rule"],
        frozenset(stored["paths"]),
        tuple(tuple(decoded(*bound) for bound in pattern) for pattern in stored["patterns"]),
        signatures,
        frozenset(stored["pinned"]),
        stored["only_start"],
        frozenset(stored["decided"]),
        frozenset(stored["numbered"]),
    )
