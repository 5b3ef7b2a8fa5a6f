"""Shields for coalitions, beside MASA's."""

import numpy as np
from masa.envs.multiagent.matrix import chicken

from benchmarks.peers import masa_games
from benchmarks.specs import never, solved
from benchmarks.timing import duration, race, require, row, table, times


def run(seed, folder):
    table("Coalitions", "Game", "Members", "shieldc", "MASA", "Faster by")
    games = [("Chicken", chicken.ChickenMatrix(), chicken.label_fn)]
    for side, count in (8, 2), (3, 3):
        game = masa_games.Collisions(side, count)
        games.append((f"{count} agents on {side}x{side}", game, game.labels))
    for name, game, label_fn in games:
        for size in range(1, len(game.possible_agents) + 1):
            compare(name, game, label_fn, game.possible_agents[:size], folder)


def compare(name, game, label_fn, coalition, folder):
    spec = {"coalition": coalition, "label_fn": label_fn, "dfa": never("crash"), "initial": 1}
    (ours, theirs), (shield, peer) = race(
        lambda: solved(spec, game), lambda: masa_games.shielded(game, label_fn, coalition), budget=5
    )
    require(np.array_equal(shield.safe_actions, peer.safe_joint_actions), name)
    row(name, len(coalition), duration(ours), duration(theirs), times(theirs / ours))
