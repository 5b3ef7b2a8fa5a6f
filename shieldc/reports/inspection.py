"""Report what a shield promises, and where it came from."""

import json
from dataclasses import dataclass
from typing import Any

from shieldc.reports.summary import Summary, summarize
from shieldc.text import as_lines, listed, shortened
from shieldc_runtime import Shield
from shieldc_runtime.shield import Path, as_shield

_SPEC_LINES = 40


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`, which prints as a report."""

    format_version: int
    digest: str
    guarantee: str
    summary: Summary
    labels: list[str]
    parameters: dict[str, str]  # what the environment must have, at attach and at each reset
    not_plain_data: list[str]  # in older formats: what was read, and is not compared
    hashes: dict[str, str]
    origin: dict[str, Any]
    spec: str
    coalition: list[str] | None = None

    def __str__(self) -> str:
        spec = self.spec.splitlines()
        lines = [
            f"A shield of format {self.format_version}. {self.guarantee}",
            *str(self.summary).split("\n"),
        ]
        lines.append(f"labels   {listed(self.labels)}")
        if self.coalition:
            lines.append(f"team     {listed(self.coalition)}")
        if self.parameters:
            lines += ["bound", *(f"  {name:13} {text}" for name, text in self.parameters.items())]
        if self.not_plain_data:
            lines.append(f"unbound  {listed(self.not_plain_data)} (not plain data)")
        lines += ["hashes", *(f"  {part:14}{value}" for part, value in self.hashes.items())]
        lines.append("origin")
        for key, value in self.origin.items():
            lines.append(f"  {key:15}{shortened(json.dumps(value, ensure_ascii=False), 200)}")
        lines += ["spec", *(f"  {shortened(line, 200)}" for line in spec[:_SPEC_LINES])]
        if len(spec) > _SPEC_LINES:
            lines.append(f"  ({len(spec) - _SPEC_LINES:,} more lines)")
        return as_lines(lines)


def inspect(shield: Shield | Path) -> Inspection:
    """Report a shield's guarantee, sizes, hashes and origin.

    Args:
        shield: A shield, or the path of its artifact.

    Raises:
        ArtifactError: The artifact cannot be read.
    """
    shield = as_shield(shield)
    promise, actions = shield.guarantee.promise(), shield.model.actions
    return Inspection(
        format_version=shield.format_version,
        digest=shield.digest,
        guarantee=f"Whatever the policy does, {promise}, so long as the model holds.",
        summary=summarize(shield),
        labels=sorted(frozenset().union(*shield.model.labelling.sets)),
        parameters=shield.ties.bound_values(),
        not_plain_data=shield.origin.get("not_plain_data", []),
        hashes=dict(shield.hashes),
        origin=shield.origin,
        spec=shield.spec,
        coalition=list(actions.parts) if actions.team else None,
    )
