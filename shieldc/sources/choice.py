"""Choose the model source that a spec asks for."""

from shieldc.sources.environment import Environment
from shieldc.sources.source import Source
from shieldc.sources.table import OwnTable, WrittenTable
from shieldc.spec.document import Spec


def source_for(spec: Spec, environment: Environment) -> Source:
    """Return the source of the spec's model."""
    if spec.fields.explore is not None:
        from shieldc.sources.explore.exploration import Explored  # It is slow to import.

        return Explored(spec, environment)
    return (OwnTable if spec.fields.model is None else WrittenTable)(spec, environment)
