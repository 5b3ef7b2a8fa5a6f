"""Play on the real environment, shielded beside unshielded."""

import pathlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from math import ceil, sqrt
from random import Random
from typing import Any, Literal

import numpy as np

from shieldc import limits, progress
from shieldc.check.policies import Policy, random_policy, reckless_policy, users_policy
from shieldc.check.referee import Referee
from shieldc.names import Names
from shieldc.simulator import user_code
from shieldc.simulator.environment import EnvSource, open_environment
from shieldc.sources.choice import source_for
from shieldc.sources.source import Source
from shieldc.sources.table import WrittenTable
from shieldc.spec.document import Spec, SpecSource, read_spec
from shieldc.text import as_lines
from shieldc_runtime import (
    ArgumentError,
    Episode,
    LosingStateError,
    ModelMismatchError,
    MonitorSafety,
    PostposedLTLShield,
    Shield,
    random_safe,
)
from shieldc_runtime.envs.games import MOVES
from shieldc_runtime.shield import Path, as_shield

_BUILT_IN = {"random": random_policy, "reckless": reckless_policy}
_USUAL_EPISODES, _USUAL_STEPS = 200, 500
# Standard deviations. A shield that keeps its promise fails under once in 10,000 runs, and one
# with twice the risk passes under once in 100.
_Z_TO_FAIL, _Z_TO_DETECT = 4.0, 2.4


@dataclass(frozen=True)
class Play:
    """The totals and means over the episodes that one policy played."""

    episodes: int
    violations: int  # episodes with one
    violation_interval: tuple[float, float]  # Wilson's, at 95%, for their probability
    interventions: int
    mean_return: float
    mean_length: float
    losing_starts: int  # resets that the shield refused
    first_violation: str | None = None  # the step, in words


@dataclass(frozen=True)
class Simulation:
    """The verdict of `simulate`, and the figures behind it."""

    ok: bool  # whether the verdict is a pass
    verdict: Literal["pass", "fail", "inconclusive"]
    reason: str  # why it is not a pass
    policies: dict[str, Play]  # under the shield
    shielded: Play  # the one of those that violated most often
    unshielded: Play
    losing_starts: int
    risk: float | None

    def __str__(self) -> str:
        plays = self.policies | {"unshielded": self.unshielded}
        rows: dict[str, Callable[[Play], str]] = {
            "episodes": lambda play: f"{play.episodes:,}",
            "violations": lambda play: f"{play.violations:,}",
            "  95% interval": lambda play: "{:.2%} to {:.2%}".format(*play.violation_interval),
            "interventions": lambda play: f"{play.interventions:,}",
            "mean return": lambda play: f"{play.mean_return:,.3f}",
            "mean length": lambda play: f"{play.mean_length:,.1f}",
        }
        table = {"": list(plays)} | {
            title: list(map(cell, plays.values())) for title, cell in rows.items()
        }
        lines = [f"{title:16}" + "".join(f" {c:>19}" for c in row) for title, row in table.items()]
        for name, play in plays.items():
            if play.first_violation:
                lines.append(f"First violation, {name}: {play.first_violation}.")
        if self.losing_starts:
            lines.append(f"The shield refused {self.losing_starts:,} resets into losing starts.")
        if self.risk:
            lines.append(f"The shield promises at most {self.risk * 100:g}%.")
        if not self.ok:
            lines.append(f"{'FAILED' if self.verdict == 'fail' else 'INCONCLUSIVE'}: {self.reason}")
        return as_lines(lines)


def simulate(
    shield: Shield | Path,
    spec: SpecSource,
    env: EnvSource = None,
    *,
    env_kwargs: Mapping[str, object] | None = None,
    policy: str | Callable[..., int] | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
) -> Simulation:
    """Play the real environment under a shield, and judge it by the spec's label functions.

    Args:
        shield: A shield, or the path of its artifact.
        spec: The spec that names the environment and its functions.
        env: An environment or an entry point, in place of the spec's.
        env_kwargs: Arguments for the entry point, on top of the spec's.
        policy: "random", "reckless", or `fn(observation, mask)`, which may be written
            "module:fn". By default the first two both play.
        episodes: How many each policy plays: by default 200, or enough to show twice the risk.
        max_steps: The most steps of an episode: by default 500, or enough for a deadline.
        seed: Episode `i` resets with `seed + i`.

    Raises:
        ArgumentError: An argument is out of range.
        ArtifactError: The artifact cannot be read.
        SpecError: The spec, or the code that it names, is wrong.
        ModelMismatchError: The environment is not the shield's, or it left the model.
    """
    if any(count is not None and count < 1 for count in (episodes, max_steps)) or seed < 0:
        raise ArgumentError("episodes and max_steps must be positive, and seed not negative.")
    if isinstance(policy, str) and policy not in _BUILT_IN and ":" not in policy:
        raise ArgumentError(f"policy must be random, reckless or module:function, not {policy!r}.")
    shield, document = as_shield(shield), read_spec(spec)
    document.problems.raise_any()
    due = shield.monitor.deadline
    max_steps = max_steps or max(_USUAL_STEPS, 0 if due is None else due.step)
    needed = _episodes_needed(shield.risk)
    affordable = needed <= limits.SIMULATED_EPISODES
    count = episodes or max(_USUAL_EPISODES, needed * affordable)
    budget = limits.SIMULATED_STEPS if episodes is None and count > _USUAL_EPISODES else None
    with open_environment(document, env, env_kwargs) as environment:
        player = _Player(shield, source_for(document, environment), seed, max_steps)
        policies = _policies(shield, document, policy, Random(f"proposals {seed}"))
        with user_code.blamed_on(document, "env", doing="playing the environment"):
            plays = {n: player.play(p, count, budget, shielded=True) for n, p in policies.items()}
            baseline = random_policy(shield, Random(f"baseline {seed}"))
            if policy not in (None, *_BUILT_IN):
                (baseline,) = policies.values()
            unshielded = player.play(baseline, episodes or _USUAL_EPISODES, None, shielded=False)
    worst = max(plays.values(), key=lambda play: play.violations / max(play.episodes, 1))
    verdict, reason = _verdict(shield, list(plays.values()), needed, player.referee.mislabelled)
    ok, refused = verdict == "pass", worst.losing_starts
    return Simulation(ok, verdict, reason, plays, worst, unshielded, refused, shield.risk)


def _policies(
    shield: Shield, spec: Spec, policy: str | Callable[..., int] | None, random: Random
) -> dict[str, Policy]:
    if policy in (None, *_BUILT_IN):
        return {n: make(shield, random) for n, make in _BUILT_IN.items() if policy in (None, n)}
    assert policy is not None
    with user_code.blamed_on(spec, "--policy"):
        function = user_code.resolve(policy, pathlib.Path.cwd())
    name = policy if isinstance(policy, str) else "policy"
    return {name: users_policy(function, shield)}


def _episodes_needed(risk: float | None) -> int:
    """Return how many episodes tell a risk from twice that risk, or from halfway to 1."""
    if not risk:
        return 1
    worse = min(2 * risk, (1 + risk) / 2)
    spread = _Z_TO_FAIL * sqrt(risk * (1 - risk)) + _Z_TO_DETECT * sqrt(worse * (1 - worse))
    return ceil(min(spread / (worse - risk), 1e100) ** 2)


def _verdict(
    shield: Shield, plays: list[Play], needed: int, mislabelled: str | None
) -> tuple[Literal["pass", "fail", "inconclusive"], str]:
    for play in plays:
        least = _wilson(play.violations, play.episodes, _Z_TO_FAIL)[0] if play.violations else 0
        if least > (shield.risk or 0):
            how = " more often than that allows" if shield.risk else ""
            return "fail", f"the shield was violated{how}. Run `shieldc verify --spec`."
    if mislabelled:
        return "fail", f"{mislabelled}. Run `shieldc synth` again."
    played = min(play.episodes for play in plays)
    if not played:
        return "fail", "every reset was into a losing start."
    if played < needed:
        return "inconclusive", (
            f"{played:,} episodes are too few to show twice the risk. That takes "
            f"`--episodes {needed}`."
        )
    return "pass", ""


class _Player:
    """Plays policies on one environment."""

    def __init__(self, shield: Shield, source: Source, seed: int, max_steps: int) -> None:
        self._shield, self._source, self._seed = shield, source, seed
        self._max_steps = min(max_steps, shield.horizon or max_steps)
        self.referee = Referee(shield, source)
        self._actions = shield.model.actions.as_single_agent
        self._enabled_in = cache(shield.model.dynamics.enabled_in)

    def play(self, policy: Policy, count: int, step_budget: int | None, *, shielded: bool) -> Play:
        environment, referee = self._source.environment, self.referee
        replacement = random_safe(self._seed) if self._actions.is_finite else None
        enforcing = partial(PostposedLTLShield, replacement=replacement)
        env = (enforcing if shielded else MonitorSafety)(
            environment.env,
            self._shield,
            state_fn=environment.functions.state_fn,
            key_fn=environment.functions.key_fn,
            label_fn=environment.functions.label_fn
            if isinstance(self._source, WrittenTable)
            else None,
        )
        space = environment.env.observation_space
        episodes = violations = interventions = steps = refused = 0
        total_reward, first_violation = 0.0, None
        with progress.stage("Playing", count) as advance:
            # A refused reset is no episode, so it does not count, unless there are only such.
            while episodes < count and refused < count + 100 * episodes:
                if step_budget is not None and steps > step_budget:
                    break
                try:
                    observation, _ = env.reset(seed=self._seed + episodes + refused)
                except LosingStateError:
                    refused += 1
                    continue
                episode = env.episode
                referee.start(episode, _original(observation, episode, space))
                for _ in range(self._max_steps):
                    if not self._enabled_in(episode.state):
                        break
                    action, before = policy(observation, episode), episode.state
                    try:
                        observation, reward, terminated, truncated, info = env.step(action)
                    except ModelMismatchError:
                        # Leaving a grid loses. And the verdict will say if too many violate.
                        has_left = not shielded and self._shield.model.dynamics.can_be_left
                        if not (has_left or episode.violated):
                            raise
                        referee.violated = True
                        break
                    action = self._actions.locate(info.get("shield_executed_action", action))
                    original = _original(observation, episode, space)
                    referee.follow(episode, action, original, reward, terminated)
                    if referee.violated and first_violation is None:
                        first_violation = self._describe(before, action, info)
                    steps, total_reward = steps + 1, total_reward + float(np.sum(reward))
                    interventions += info.get("shield_intervened", False)
                    if terminated or truncated:
                        break
                unfinished = episode.cut_short or not episode.over
                stuck = unfinished and not self._enabled_in(episode.state)
                episodes, violations = episodes + 1, violations + (stuck or referee.violated)
                advance(1)
        n = max(episodes, 1)
        interval = _wilson(violations, n)
        return Play(
            episodes,
            violations,
            interval,
            interventions,
            total_reward / n,
            steps / n,
            refused,
            first_violation,
        )

    def _describe(self, state: int, action: int, info: dict[str, Any]) -> str:
        names = Names(self._shield)
        moves = ", ".join(f"{agent}={move}" for agent, move in info.get(MOVES, {}).items())
        return f"{moves or names.action(action)} in {names.state(state)}"


def _original(observation: object, episode: Episode, space: object) -> object:
    """Return the environment's own observation, given the shield's default one."""
    if not isinstance(observation, dict):
        return episode.state
    if keys := getattr(space, "keys", None):
        return {key: observation[f"env_{key}" if key == "action_mask" else key] for key in keys()}
    return observation["orig"]


def _wilson(hits: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    """Return Wilson's confidence interval for a probability, `z` standard deviations wide."""
    centre = (hits + z * z / 2) / (trials + z * z)
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    return max(centre - spread, 0.0), min(centre + spread, 1.0)
