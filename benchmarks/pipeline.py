"""Read, label, solve and write; and load. Beside MASA, which synthesises at every start."""

import numpy as np

from benchmarks import models
from benchmarks.peers import masa_peer
from benchmarks.specs import never, solved
from benchmarks.timing import duration, race, require, row, table, times
from shieldc_runtime import load


def run(seed, folder):
    table(
        "Read, label, solve and write",
        "Model",
        "shieldc",
        "MASA",
        "Faster by",
        "`load`",
        "Faster by",
    )
    lake = models.lake(340, 0.002, seed)
    mini_pacman, mini_labels, _ = masa_peer.environment("MiniPacman")
    compare("MiniPacman, dense matrix", mini_pacman, mini_labels, never("ghost"), folder)
    compare(f"{lake.name}, dictionaries", lake.dictionaries(), lake.label_fn(), lake.dfa, folder)
    new = models.roaming(150_000, 5, 0.03, seed)
    compare(f"{new.name}, dictionaries", new.dictionaries(), new.label_fn(), new.dfa, folder)
    shield = compare("Pacman, dictionaries", *models.pacman(), never("ghost"), folder)
    counts = shield.n_states, shield.winning_region.sum(), shield.safe_actions.sum()
    require(counts == (262_088, 251_360, 1_216_862), "Pacman's known values")


def compare(name, env, label_fn, dfa, folder):
    file = folder / "shield.h5"
    (ours, theirs, loading), (_, peer, shield) = race(
        lambda: solved({"label_fn": label_fn, "dfa": dfa}, env).save(file),
        lambda: masa_peer.shielded(env, label_fn, dfa),
        lambda: load(file),
    )
    require(np.array_equal(shield.safe_actions, peer.safe_actions), name)
    row(
        name,
        duration(ours),
        duration(theirs),
        times(theirs / ours),
        duration(loading),
        times(theirs / loading),
    )
    return shield
