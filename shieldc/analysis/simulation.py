"""Random play on the real environment, shielded beside unshielded."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from random import Random
from typing import Any

import gymnasium as gym

from shieldc import progress
from shieldc.model.environment import EnvSource, Subject, open_subject
from shieldc.model.explore.exploration import reader_of_copies
from shieldc.spec.document import SpecSource, read_spec
from shieldc_runtime import (
    ArgumentError,
    LosingStateError,
    MonitorSafety,
    PostposedLTLShield,
    Shield,
    random_safe,
)
from shieldc_runtime.shield import Path, as_shield


@dataclass(frozen=True)
class Play:
    episodes: int
    violations: int  # episodes with one
    violation_interval: tuple[float, float]  # Wilson's, at 95%, for their probability
    interventions: int
    mean_return: float
    mean_length: float


@dataclass(frozen=True)
class Simulation:
    ok: bool
    shielded: Play
    unshielded: Play
    losing_starts: int  # resets that the shield refused
    risk: float | None

    def __str__(self) -> str:
        def column(play: Play) -> list[str]:
            return [
                f"{play.episodes:,}",
                f"{play.violations:,}",
                "{:.2%} to {:.2%}".format(*play.violation_interval),
                f"{play.interventions:,}",
                f"{play.mean_return:,.3f}",
                f"{play.mean_length:,.1f}",
            ]

        titles = [
            "episodes",
            "violations",
            "  95% interval",
            "interventions",
            "mean return",
            "mean length",
        ]
        rows = zip(titles, column(self.shielded), column(self.unshielded), strict=True)
        lines = [
            "{:16}{:>20}{:>20}".format(*row) for row in [("", "shielded", "unshielded"), *rows]
        ]
        if self.losing_starts:
            lines.append(f"The shield refused {self.losing_starts:,} resets into losing starts.")
        if self.risk:
            lines.append(f"The shield promises at most {self.risk * 100:g}%.")
        if not self.ok and self.shielded.violations:
            how = " more often than that allows" if self.risk else ""
            lines.append(f"FAILED: the shield was violated{how}. Run `shieldc verify --spec`.")
        return "\n".join(lines)


def simulate(
    shield: Shield | Path,
    spec: SpecSource,
    env: EnvSource = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int = 200,
    max_steps: int = 500,
    seed: int = 0,
) -> Simulation:
    """Episode `i` resets with `seed + i`. Raises if the environment leaves the model."""
    if min(episodes, max_steps) < 1 or seed < 0:
        raise ArgumentError("episodes and max_steps must be positive, and seed not negative.")
    shield, document = as_shield(shield), read_spec(spec)
    document.problems.raise_any()
    seeds, max_steps = range(seed, seed + episodes), min(max_steps, shield.horizon or max_steps)
    with open_subject(document, env, env_kwargs) as subject:
        shielded, unshielded = _both(shield, subject, seeds, max_steps)
    # Five standard deviations, so that a shield that keeps its promise all but never fails here.
    least = shielded.violations and _wilson(shielded.violations, shielded.episodes, z=5)[0]
    ok = shielded.episodes > 0 and least <= (shield.risk or 0)
    return Simulation(ok, shielded, unshielded, episodes - shielded.episodes, shield.risk)


def _both(shield: Shield, subject: Subject, seeds: range, max_steps: int) -> tuple[Play, Play]:
    options: dict[str, Any] = {"observation": "unchanged", "state_fn": subject.function("state_fn")}
    options["key_fn"] = reader_of_copies(subject, "key_fn")
    label_fn = None if subject.spec.fields.explore else subject.function("label_fn")
    with (
        subject.blamed_on("env", doing="playing the environment"),
        progress.stage("Playing", 2 * len(seeds)) as advance,
    ):
        watched = MonitorSafety(subject.env, shield, label_fn=label_fn, **options)
        enforced = PostposedLTLShield(
            watched, shield, random_safe(seeds.start), check_model=False, **options
        )
        return (
            _play(enforced, watched, seeds, max_steps, advance),
            _play(watched, watched, seeds, max_steps, advance),
        )


def _play(
    env: gym.Env[Any, Any],
    watched: MonitorSafety,
    seeds: range,
    max_steps: int,
    advance: progress.Advance,
) -> Play:
    dynamics, random = watched.shield.model.dynamics, Random(f"proposals {seeds.start}")
    episodes = violations = interventions = steps = 0
    total_reward = 0.0
    for seed in seeds:
        advance(1)
        try:
            _, info = env.reset(seed=seed)
        except LosingStateError:
            continue
        stuck, episode = False, watched.episode
        for _ in range(max_steps):
            enabled = dynamics.enabled_in(episode.state)
            if stuck := not enabled or (env is not watched and not info["action_mask"].any()):
                break
            _, reward, terminated, truncated, info = env.step(random.choice(enabled))
            steps += 1
            total_reward += float(reward)
            interventions += info.get("shield_intervened", False)
            if terminated or truncated:
                break
        episodes += 1
        stuck |= not episode.over and not dynamics.enabled_in(episode.state)
        violations += stuck or not watched.constraint_episode_metrics()["satisfied"]
    count = max(episodes, 1)
    interval = _wilson(violations, count)
    return Play(episodes, violations, interval, interventions, total_reward / count, steps / count)


def _wilson(hits: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    centre = (hits + z * z / 2) / (trials + z * z)
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    return max(centre - spread, 0.0), min(centre + spread, 1.0)
