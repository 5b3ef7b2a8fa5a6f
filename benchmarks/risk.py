"""The risk bound, beside Storm's sound mode."""

import numpy as np

from benchmarks import models
from benchmarks.peers import masa_peer, storm_peer
from benchmarks.specs import never, solved
from benchmarks.timing import duration, race, require, row, table, times, within
from shieldc.solve import risk, safety
from shieldc.solve.game import Game

PATIENCE = 30  # seconds


def run(seed, folder):
    table("Risk bound", "Model", "Product transitions", "shieldc", "Storm, sound", "Faster by")
    mini_pacman = masa_peer.environment("MiniPacman")[:2]
    for name, (env, label_fn) in (("MiniPacman", mini_pacman), ("Pacman", models.pacman())):
        compare(name, solved({"label_fn": label_fn, "dfa": never("ghost")}, env), None, folder)
    for case, horizon in [
        (models.lake(110, 0.002, seed), None),
        (models.lake(110, 0.1, seed), None),
        (models.lake(110, 0.05, seed, havens=0.001), None),
        (models.lake(320, 0.05, seed, havens=0.01), None),
        (models.lake(320, 0.05, seed), 100),
        (models.battery(60, 22, seed, slippery=True), None),
        (models.random_graph(100_000, 3, 4, 0.2, seed, havens=0.02), None),
    ]:
        name = case.name + (f", horizon {horizon}" if horizon else "")
        compare(name, solved(case.spec(), case.env()), horizon, folder)


def compare(name, shield, horizon, folder):
    def ours():
        game = Game.of(shield.model, shield.monitor)
        return risk.solve(game, safety.solve(game)[0], horizon)[-1]

    model = storm_peer.product(shield, folder)
    (time,), (bound,) = race(ours)
    theirs, values = within(PATIENCE, storm_peer.least_risk(model, horizon), storm_peer.values)
    cells = f"over {PATIENCE} s", "not finished"
    if values is not None:
        require(np.all((bound >= values * (1 - 2e-6)) & (bound <= values + 2e-6)), name)
        cells = duration(theirs), times(theirs / time)
    row(name, f"{model.nr_transitions:,}", duration(time), *cells)
