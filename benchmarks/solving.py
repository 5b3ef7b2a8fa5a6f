"""The solver alone, beside Storm on the explicit product and beside MASA's fixed point."""

from functools import partial

import numpy as np
from masa.deterministic_shield.winning_region import winning_region

from benchmarks import models
from benchmarks.peers import masa_peer, storm_peer
from benchmarks.specs import avoiding, never, solved
from benchmarks.timing import duration, mean_times, race, require, row, table, times, within
from shieldc.solve import safety
from shieldc.solve.game import Game
from shieldc_runtime.core import rows

PATIENCE = 30  # seconds
MASA_BYTES = 2 * 10**9  # in one of its padded arrays


def shields(seed):
    mini_pacman = masa_peer.environment("MiniPacman")[:2]
    for name, (env, label_fn) in (("MiniPacman", mini_pacman), ("Pacman", models.pacman())):
        yield name, solved({"label_fn": label_fn, "dfa": never("ghost")}, env)
    # The seed moves the sizes too.
    extra = np.random.default_rng(seed).integers(20)
    for case in [
        models.lake(300 + extra, 0.002, seed),
        models.lake(300 + extra, 0.1, seed),
        models.lake(1000, 0.002, seed),
        models.lake(1000, 0.1, seed),
        models.battery(200 + extra, 22, seed),
        models.battery(70 + extra, 500, seed),
        models.chain(1_000_000),
        models.hub(100_000, seed),
        models.random_graph(10_000 + 100 * extra, 200, 3, 0.7, seed),
        models.random_graph(500_000 + 5000 * extra, 3, 3, 0.1, seed),
    ]:
        yield case.name, solved(case.spec(), case.env())


def run(seed, folder):
    table(
        "Solve",
        "Model",
        "Product transitions",
        "shieldc",
        "Storm",
        "Faster by",
        "MASA",
        "Faster by",
    )
    over_storm, over_masa = [], []
    for name, shield in shields(seed):
        game, model = Game.of(shield.model, shield.monitor), storm_peer.product(shield, folder)
        (ours, storm), ((region, safe), found) = race(
            lambda g=game: safety.solve(g), storm_peer.solver(model)
        )
        require(np.array_equal(region, storm_peer.region(model, found)), name)
        if model.nr_transitions >= 10**6:
            over_storm.append(storm / ours)
        masa = "padding over 2 GB", ""
        if arguments := padded(shield):
            time, tables = within(PATIENCE, lambda a=arguments: winning_region(*a))
            masa = f"over {PATIENCE} s", ""
            if tables is not None:
                require(np.array_equal(safe, tables[1]), name)
                over_masa.append(time / ours)
                masa = duration(time), times(time / ours)
        row(
            name,
            f"{model.nr_transitions:,}",
            duration(ours),
            duration(storm),
            times(storm / ours),
            *masa,
        )
    row("Geometric mean", "1M or more", "", "", mean_times(over_storm), "", mean_times(over_masa))
    synthesis(seed, folder)


def synthesis(seed, folder):
    title = "All of `synthesize` from `Dynamics`, against Storm's solve alone"
    table(title, "Model", "In the label", "shieldc", "Storm", "Faster by", "With `may_vary`")
    for case in [
        models.lake(1000, 0.002, seed),
        models.lake(1000, 0.1, seed),
        models.random_graph(500_000, 3, 3, 0.1, seed),
    ]:
        (holds,) = case.labels.values()
        states = np.flatnonzero(holds).tolist()
        spec, env = avoiding(*states, model=lambda env: env.dynamics), case.env()
        model = storm_peer.product(solved(spec, env), folder)
        # The simulator holds the model too, which makes it a parameter that has to be hashed.
        unbound = spec | {"may_vary": "dynamics"}
        runs = partial(solved, spec, env), partial(solved, unbound, env), storm_peer.solver(model)
        (ours, unhashed, storm), (shield, _, found) = race(*runs)
        require(np.array_equal(shield.winning_region, storm_peer.region(model, found)), case.name)
        cells = duration(ours), duration(storm), times(storm / ours), times(storm / unhashed)
        row(case.name, f"{len(states):,}", *cells)


def padded(shield):
    """The arrays that MASA solves on: each state's successors, padded to the widest."""
    dynamics, monitor, size = shield.model.dynamics, shield.monitor, shield.n_states
    states, actions = np.divmod(rows.row_of_each_entry(dynamics.indptr), shield.n_actions)
    pairs, entry = np.unique(states * size + dynamics.targets, return_inverse=True)
    owners, targets = np.divmod(pairs, size)
    columns = np.arange(len(pairs)) - np.searchsorted(owners, owners)
    width = columns.max() + 1
    if size * width * max(shield.n_actions, 8 * monitor.n_states) > MASA_BYTES:
        return None
    successors = np.zeros((size, width), np.intp)
    successors[owners, columns] = targets
    support = np.zeros((size, shield.n_actions, width), bool)
    support[states, actions, columns[entry]] = True
    after = monitor.transitions[:, shield.model.labelling.of_state].astype(np.intp)
    return after[:, successors] * size + successors, support, monitor.accepting
