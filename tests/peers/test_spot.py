"""Spot's command-line tools say what formulas mean, and which are safety properties."""

import re
import subprocess
import sys
from itertools import compress, product
from pathlib import Path

import numpy as np
import pytest

from shieldc import SpecError
from shieldc.spec.document import read_spec
from shieldc_runtime.core.model import Labelling, Letter
from tests.spec.test_ltl import SPELLINGS

pytestmark = pytest.mark.peers


def spot(tool, *arguments, formulas=()):
    command = [Path(sys.prefix) / "spot/bin" / tool, *arguments]
    done = subprocess.run(command, input="\n".join(formulas), capture_output=True, text=True)
    assert not done.stderr
    return done.stdout


def compiled(formula, names):
    sets = [tuple(compress(names, flags)) for flags in product((0, 1), repeat=len(names))]
    spec = read_spec({"labels": {name: {"states": 0} for name in names}, "ltl": formula})
    spec.problems.raise_any()
    return spec.monitor(Labelling(tuple(map(Letter, sets)), np.arange(len(sets)), None)), sets


def spots_table(automaton, sets):
    """The start and the moves of a deterministic monitor in the HOA format. -1 is a violation."""
    names = re.findall(r'"(\w+)"', re.search(r"AP:.*", automaton)[0])
    table = {-1: [-1] * len(sets)}
    for state, edges in re.findall(r"State: (\d+).*\n((?:\[.*\n)*)", automaton):
        row = table[int(state)] = [-1] * len(sets)
        for guard, target in re.findall(r"\[(.*)\] (\d+)", edges):
            for at, labels in enumerate(sets):
                literals = {"t", *(f"{'!' * (n not in labels)}{i}" for i, n in enumerate(names))}
                if any(literals >= set(case.split("&")) for case in guard.split(" | ")):
                    row[at] = int(target)
    return int(re.search(r"Start: (\d+)", automaton)[1]), table


def assert_same_runs(monitor, start, table, formula):
    """Ours never violates before Spot's, and cannot go on for ever once Spot's has."""
    doomed = monitor.accepting.copy()
    for _ in doomed:
        doomed |= doomed[monitor.transitions].all(axis=1)
    pairs = [(monitor.initial, start)]
    for ours, theirs in pairs:
        assert doomed[ours] == (max(table[theirs]) < 0), formula
        pairs += set(zip(monitor.transitions[ours], table[theirs], strict=True)) - set(pairs)


def assert_agree(formulas, names):
    safe = set(map(int, spot("ltlfilt", "--safety", "--format=%L", formulas=formulas).split()))
    automata = spot("ltl2tgba", "-M", "-D", formulas=formulas).split("--END--")
    for line, (formula, automaton) in enumerate(zip(formulas, automata, strict=False), 1):
        if line in safe:
            monitor, sets = compiled(formula, names)
            assert_same_runs(monitor, *spots_table(automaton, sets), formula)
        else:
            with pytest.raises(SpecError, match="not a safety property"):
                compiled(formula, names)
    return len(safe)


def test_every_spelling_means_what_it_does_to_spot():
    assert assert_agree(list(SPELLINGS), ["a", "b"]) == len(SPELLINGS)


def test_the_dwyer_patterns_compile_if_they_are_safety_properties():
    patterns = spot("genltl", "--dac-patterns").splitlines()
    assert (len(patterns), assert_agree(patterns, [f"p{at}" for at in range(6)])) == (55, 37)


@pytest.mark.parametrize("style", [[], ["--utf8"], ["--spin"]])
def test_random_formulas(style):
    options = "-n400", f"--seed={len(str(style))}", "--tree-size=5..16", "--simplify=0", *style
    # Spot writes a negation in UTF-8 as a bar over the name.
    text = re.sub("(.)[\u0304\u0305]", r"¬\1", spot("randltl", *options, "a", "b", "c"))
    assert 100 < assert_agree(text.splitlines(), ["a", "b", "c"]) < 350
