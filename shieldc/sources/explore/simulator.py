"""Expand states of a simulator under every action. This is what runs in the workers."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from shieldc.sources.explore.chance import Chance, variations
from shieldc.sources.explore.snapshots import Snapshots
from shieldc.text import shortened
from shieldc_runtime import ModelError
from shieldc_runtime.core.keys import KeyFn, key_text
from shieldc_runtime.core.labelling import LabelFn, label_set


class Arrival(NamedTuple):
    """The state, labels, ending and reward that a step or a reset gave."""

    key: str
    labels: frozenset[str]
    terminated: bool
    reward: float  # 0 unless labels read it

    def __str__(self) -> str:
        labels = f" with labels {sorted(self.labels)}" if self.labels else ""
        reward = f", reward {self.reward:g}" if self.reward else ""
        return f"key {shown(self.key)}{labels}{reward}{', ending' if self.terminated else ''}"


class Visit(NamedTuple):
    """A state to expand. Only its parent has been copied, since most arrivals are not new."""

    state: int
    key: str
    snapshot: bytes
    action: int | None  # that leads here from the snapshot; None if that is the state itself


class Expansion(NamedTuple):
    """A state's snapshot, and where each action leads from it."""

    snapshot: bytes
    arrivals: list[Arrival]  # by action
    # One more step of each copy, for the search to hold against that key's own expansion.
    onward: list[tuple[int, Arrival] | None]


@dataclass(frozen=True)
class Simulator:
    """How to read the simulator, and the objects that its snapshots leave out."""

    n_actions: int
    key_fn: KeyFn | None
    env_label_fn: LabelFn | None
    observation_label_fn: LabelFn | None
    reads_reward: bool
    shared: list[Any]
    spaces: list[Any]

    def read(self, env: Any, observation: Any, reward: Any = 0, terminated: Any = False) -> Arrival:
        """Read the key and the labels of the state that `env` is in."""
        base, labels = env.unwrapped, frozenset[str]()
        if self.env_label_fn is not None:
            labels = label_set(self.env_label_fn(base))
        if self.observation_label_fn is not None:
            labels |= label_set(self.observation_label_fn(observation))
        key = key_text(observation if self.key_fn is None else self.key_fn(base))
        return Arrival(key, labels, bool(terminated), float(reward) if self.reads_reward else 0.0)

    def step(self, env: Any, action: int) -> Arrival:
        """Take an action in `env`, and read where it arrives."""
        return self.read(env, *env.step(action)[:3])


def expand(simulator: Simulator, visits: list[Visit]) -> list[Expansion]:
    """Try every action in each visited state, and raise if the simulator proves random."""
    chance = Chance(simulator.spaces)
    snapshots = Snapshots(simulator.shared, chance.generators)
    # Equal arrivals become one object, which is pickled once on its way back.
    distinct: dict[Arrival, Arrival] = {}

    def step(env: Any, action: int) -> Arrival:
        arrival = simulator.step(env, action)
        return distinct.setdefault(arrival, arrival)

    expansions, drawn = [], chance.fingerprint()
    for state, key, snapshot, via in visits:
        if via is not None:
            env = snapshots.restore(snapshot)
            if (again := step(env, via)).key != key:
                raise _random(f"action {via} led once to key {shown(key)}, and then to {again}")
            snapshot = snapshots.take(env)
        expansion = Expansion(snapshot, [], [])
        for action in range(simulator.n_actions):
            env = snapshots.restore(snapshot)
            expansion.arrivals.append(arrival := step(env, action))
            ahead = (state + action) % simulator.n_actions
            expansion.onward.append(None if arrival.terminated else (ahead, step(env, ahead)))
        # A simulator may draw numbers without being random. Other draws tell.
        if chance.fingerprint() != drawn:
            with chance.varying() as vary:
                for variation, (action, arrival) in product(
                    variations(), enumerate(expansion.arrivals)
                ):
                    vary(variation)
                    if (other := step(snapshots.restore(snapshot), action)) != arrival:
                        evidence = f"action {action} leads to {arrival}, or to {other}"
                        raise _random(f"from key {shown(key)}, {evidence}")
            drawn = chance.fingerprint()
        expansions.append(expansion)
    return expansions


def shown(key: str) -> str:
    """Shorten a key for use in a message."""
    return shortened(key, 300)


def _random(evidence: str) -> ModelError:
    return ModelError(
        f"the simulator is random: {evidence}. Sampling cannot prove which outcomes are possible, "
        "so give them with `model`."
    )
