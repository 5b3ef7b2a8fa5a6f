"""Say which attribute a key leaves out, and what to do about it."""

import re
from collections.abc import Collection
from typing import Any

from shieldc.text import listed, shortened
from shieldc.tracing import Snapshot
from shieldc_runtime import ModelError


class Advisor:
    """Words the refusals of hidden state, for one spec."""

    def __init__(self, simulator: Any, named_by: str, ignored: Collection[str]) -> None:
        """`named_by` is the key of the spec that identifies states: `state`, `key_fn` or none."""
        self._simulator, self._named_by, self._ignored = simulator, named_by, ignored

    def refusal(self, evidence: str, names: Collection[str], *snapshots: Snapshot) -> ModelError:
        """Return the error for attributes that decide what happens, and are not in the key."""
        found = [snapshot.attributes() for snapshot in snapshots]
        paths = {
            name: re.sub(r"^\[0\](\.(aec_)?env\b)*", "env", attributes[name][0])
            for attributes in found
            for name in sorted(names)
            if name in attributes
        }
        if not paths:
            return ModelError(f"the key hides state: {evidence}. Add what is missing to `state`.")
        values = [
            " or ".join(dict.fromkeys(_value(each.get(name)) for each in found)) for name in paths
        ]
        what = listed([f"`{name}` ({value})" for name, value in zip(paths, values, strict=True)], 4)
        return ModelError(f"the key hides state in {what}: {evidence}. {self._remedy(paths)}")

    def _remedy(self, paths: dict[str, str]) -> str:
        if wrongly := [name for name in paths if name in self._ignored]:
            return f"So `explore.ignore` must not list {listed(wrongly)}."
        ignore = f"If it makes no difference, add `explore: {{ignore: [{', '.join(paths)}]}}`."
        own = {
            n: p
            for n, p in paths.items()
            if (top := re.match(r"env\.(\w+)", p)) and hasattr(self._simulator, top[1])
        }
        if not own:
            return f"It belongs to a wrapper or a function, so put it in the observation. {ignore}"
        lines = ", ".join(
            name.replace(".", "_") + (f': "{path}"' if "[" in path else f": {path}")
            for name, path in own.items()
        )
        if self._named_by == "state":
            return f"Add `{lines}` under `state`. {ignore}"
        if self._named_by == "key_fn":
            return (
                f"Add {', '.join(own.values())} to `explore.key_fn`, or name the variables with "
                f"`state`, as in `{lines}`. {ignore}"
            )
        return f"Add `state: {{seen: observation, {lines}}}`. {ignore}"


def _value(found: tuple[str, list[object]] | None) -> str:
    values = [] if found is None else found[1]
    data = [
        value
        for value in values
        if type(value) is not tuple or len(value) != 3 or type(value[1]) is not tuple
    ]
    shown = data[0] if len(data) == 1 else data
    return shortened(str(shown), 30) if values else "not set"
