"""Choose the model source that a spec asks for."""

from shieldc.simulator.environment import Environment
from shieldc.simulator.user_code import blamed_on
from shieldc.sources.source import Source
from shieldc.sources.table import OwnTable, WrittenTable
from shieldc.sources.team_table import TeamTable
from shieldc.spec.document import Spec, check_explorable
from shieldc_runtime.envs.readers import has_table


def source_for(spec: Spec, environment: Environment) -> Source:
    """Return the source of the spec's model."""
    if spec.continuous:
        from shieldc.sources.grid.source import Gridded  # It is slow to import.

        return Gridded(spec, environment)
    if not spec.asks_to_explore:
        if spec.fields.model is not None:
            return (TeamTable if environment.team else WrittenTable)(spec, environment)
        with blamed_on(spec, "env", doing="reading the model"):
            if has_table(environment.env):
                return (TeamTable if environment.team else OwnTable)(spec, environment)
        check_explorable(spec)
    from shieldc.sources.explore.exploration import Explored  # It is slow to import.

    return Explored(spec, environment)
