"""Run the compiler's stages in order: read the spec, build the model and monitor, and solve."""

import warnings
from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from shieldc import limits, progress
from shieldc.errors import ShieldWarning, SpecError
from shieldc.model.endings import check_endings
from shieldc.model.problem import pose, traced_program
from shieldc.reports.warnings import warnings_about
from shieldc.simulator.environment import EnvSource, display_hints, open_environment
from shieldc.solve import risk, safety
from shieldc.solve.game import Game
from shieldc.solve.open_game import open_states
from shieldc.sources.choice import source_for
from shieldc.sources.source import Workers
from shieldc.spec.document import Spec, SpecSource, read_spec
from shieldc_runtime import LosingStateError, Shield, __version__
from shieldc_runtime.core.guarantees import Guarantee, RiskBounded
from shieldc_runtime.core.records import Bools


def synthesize(
    spec: SpecSource,
    env: EnvSource = None,
    *,
    allow_losing_starts: bool = False,
    probe_steps: int = limits.PROBE_STEPS,
    env_kwargs: Mapping[str, object] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    warn: bool = True,
) -> Shield:
    """Compile a shield.

    Args:
        spec: A path, or a dictionary, in which functions may be given as callables.
        env: An environment or an entry point, in place of the spec's.
        allow_losing_starts: Compile even if some start state loses.
        probe_steps: How many steps of the real simulator to compare with the model.
        env_kwargs: Arguments for the entry point, on top of the spec's.
        jobs: How many processes replay a simulator's states, if it is slow and must be replayed.
        scheduler: The address of a Dask scheduler to explore on instead.
        warn: Whether to look for signs that the shield is not the one that was meant.

    Raises:
        SpecError: The spec, the model or the code that they name is wrong.
        ModelMismatchError: The simulator left its model.
        LosingStateError: A start state loses.

    Warns:
        ShieldWarning: The shield may not be the one that was meant.
    """
    if probe_steps < 0:
        raise SpecError(f"probe_steps must not be negative, but is {probe_steps}.")
    if jobs < 1 or (jobs > 1 and scheduler is not None):
        raise SpecError("jobs must be at least 1, and does not go with a scheduler.")
    document = read_spec(spec)
    with open_environment(document, env, env_kwargs) as environment:
        problem = pose(source_for(document, environment), probe_steps, Workers(jobs, scheduler))
        hints = display_hints(environment, problem.model, problem.ties)
    game = Game.of(problem.model, problem.monitor)
    with progress.stage("Solving"):
        winning_region, safe_actions = safety.solve(game)
    versions = {"shieldc": __version__, "gymnasium": gym.__version__, "numpy": np.__version__}
    shield = Shield(
        problem.model,
        problem.monitor,
        winning_region,
        safe_actions,
        _guarantee(document, game, winning_region),
        problem.ties,
        document.text,
        {**environment.origin, **hints, **problem.notes, "versions": versions},
    )
    check_endings(shield, document, problem.probed)
    if not allow_losing_starts and not shield.can_start(shield.product_starts).all():
        from shieldc.reports.explanation import explain  # Most runs are spared the import.

        raise LosingStateError(f"{document.problems.source}: a start loses.\n{explain(shield)}")
    for message in warnings_about(shield) if warn else ():
        warnings.warn(message, ShieldWarning, stacklevel=2)
    return shield


def trace(
    spec: SpecSource, env: EnvSource = None, *, env_kwargs: Mapping[str, object] | None = None
) -> str:
    """Return, as text, the program that a simulator's `reset` and `step` trace to.

    Args:
        spec: A path, or a dictionary, as for `synthesize`.
        env: An environment or an entry point, in place of the spec's.
        env_kwargs: Arguments for the entry point, on top of the spec's.

    Raises:
        SpecError: The spec is wrong, or the code is no one program over its variables.
    """
    from shieldc.program.printing import printed  # Synthesis is spared the import.

    document = read_spec(spec)
    with open_environment(document, env, env_kwargs) as environment:
        program = traced_program(source_for(document, environment))
    actions = list(map(environment.actions.name, range(environment.n_actions)))
    return printed(program, actions, document.signals.describe if document.signals else str)


def _guarantee(spec: Spec, game: Game, winning_region: Bools) -> Guarantee:
    if spec.fields.risk is None:
        return Guarantee()
    size = game.count_outcomes(open_states(game, winning_region))
    if size > limits.RISK_TRANSITIONS:
        raise spec.problems.fatal(
            ("risk",),
            f"the product has {size:,} transitions outside the winning region, over the limit of "
            f"{limits.RISK_TRANSITIONS:,} for risk. Use a smaller monitor or a coarser model.",
        )
    horizon = spec.fields.horizon
    return RiskBounded(spec.fields.risk, horizon, risk.solve(game, winning_region, horizon))
