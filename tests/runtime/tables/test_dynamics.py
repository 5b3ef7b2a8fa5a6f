from collections import defaultdict
from random import Random

import numpy as np
import pytest
from hypothesis import given

from benchmarks.specs import solved
from shieldc_runtime import Dynamics, ModelError
from shieldc_runtime.artifact.hashing import dynamics_hashes
from shieldc_runtime.core import rows
from shieldc_runtime.tables import forms
from shieldc_runtime.tables.forms import read_matrix, read_p, read_successors
from shieldc_runtime.tables.marshalled import unmarshalled
from tests.oracles import games


def read(table):
    return read_p(table, len(table), len(table[0]))


@given(games(2))
def test_canonical_form_merges_sorts_and_drops_zeros(monkeypatch, game):
    monkeypatch.setattr(rows, "BLOCK_ENTRIES", 7)
    dynamics = read(game.table)
    for choice, row in enumerate(row for actions in game.table for row in actions):
        expected = defaultdict(float)
        for p, target, reward, terminated in row:
            if p:
                expected[target, terminated, reward] += p
        span = slice(*dynamics.indptr[choice : choice + 2])
        found = zip(
            *(a[span] for a in (dynamics.targets, dynamics.terminated, dynamics.rewards)),
            strict=True,
        )
        assert list(found) == sorted(expected)
        assert np.allclose(
            dynamics.probabilities[span], [expected[o] for o in sorted(expected)], 1e-15, 0
        )


@given(games(2))
def test_hashes_ignore_the_order_of_entries(game):
    before = dynamics_hashes(read(game.table))
    for actions in game.table:
        for row in actions:
            Random(len(row)).shuffle(row)
    assert dynamics_hashes(read(game.table)) == before


def test_hashes_ignore_duplicates_and_dtypes():
    plain = Dynamics(2, 1, [0, 2, 2], [0, 1], [0.5, 0.5], [0, 1], [False, True])
    odd = Dynamics(
        np.int8(2),
        1,
        np.uint64([0, 4, 4]),
        np.uint8([1, 0, 1, 0]),
        np.float16([0.25, 0.5, 0.25, 0]),
        np.float32([1, -0.0, 1, 7]),
        [1, 0, 1, 0],
    )
    assert dynamics_hashes(plain) == dynamics_hashes(odd)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_rewards_are_never_rounded(dtype):
    assert Dynamics(1, 1, [0, 1], [0], rewards=dtype([2**24 + 1])).rewards.item() == 2**24 + 1


def test_the_callers_arrays_stay_theirs():
    targets = np.int32([0, 1])
    dynamics = Dynamics(2, 1, [0, 1, 2], targets)
    targets[0] = 1
    assert dynamics.targets.tolist() == [0, 1]


@pytest.mark.parametrize("vector", [list, np.float32, np.float64])
def test_the_three_readers_agree(vector):
    random = np.random.default_rng(0)
    matrix = np.zeros((30, 30, 3))
    for state, action in np.ndindex(29, 3):
        np.add.at(matrix[:, state, action], random.integers(30, size=4), 0.25)
    successors = {s: np.flatnonzero(matrix[:, s].any(axis=1))[::-1].tolist() for s in range(29)}
    chances = {(s, a): vector(matrix[successors[s], s, a]) for s, a in np.ndindex(29, 3)}
    table = {
        s: {a: [(p, t, 0, False) for t, p in enumerate(matrix[:, s, a])] for a in (2, 0, 1)}
        for s in range(30)
    }
    dense = read_matrix(np.asfortranarray(matrix))
    for other in (read_successors(successors, chances, 30, 3), read_p(table, 30, 3)):
        for name in ("indptr", "targets", "probabilities"):
            assert np.array_equal(getattr(dense, name), getattr(other, name))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([(0.5, 0, 0, False)], "sum to 0.5"),
        ([(1e-9, 0, 0, False)], "sum to 1e-09"),
        ([(1.5, 0, 0, False), (-0.5, 0, 0, False)], "not negative, but one is -0.5"),
        ([(np.nan, 0, 0, False)], "finite"),
        ([(1, 0, np.inf, False)], "rewards must be finite"),
        ([(1, 1, 0, False)], "states, 0 to 0"),
        ([(1, -1, 0, False)], "states, 0 to 0"),
        ([(1, 0.5, 0, False)], r"has \(1, 0.5, 0, False\)"),
        ([(1, 0, 0)], r"P\[0\]\[0\] has \(1, 0, 0\)"),
        ([(1, "0", 0, False)], "must be a list of"),
        ((1, 0, 0, False), "must be a list of"),
    ],
)
def test_bad_tables(row, message):
    with pytest.raises(ModelError, match=message):
        read([[row]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 1, [0, 1], [0]), "indptr must be 3 integers"),
        ((2, 1, [0, 2, 1], [0]), "must rise"),
        ((1, 1, [0, 1], [0], [0.5, 0.5]), "1 targets but 2 probabilities"),
        ((0, 1, [0], []), "positive integer"),
        ((2**30, 4, [0], []), "over the limit"),
        ((1, 1, [0, 1], [[0]]), "flat array"),
        ((1, 1, [0, 1], [0.5]), "one is 0.5"),
        ((1, 1, [0, 1], [0], None, None, [2]), "true or false"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(ModelError, match=message):
        Dynamics(*arguments)


def test_a_table_with_more_states_or_actions_than_the_spaces():
    row = [(1, 0, 0, False)]
    with pytest.raises(ModelError, match="has action 1"):
        read_p({0: {0: row, 1: row}}, 1, 1)
    with pytest.raises(ModelError, match="has state 1"):
        read_p([[row], [row]], 1, 1)


@given(games(2))
def test_matching_finds_exactly_the_modelled_outcomes(game):
    model = solved(game.spec(), game.env()).model
    rows_ = [row for actions in game.table for row in actions]
    asked = np.array(list(np.ndindex(len(rows_), len(game.table) + 1, 2, 2))).T
    found = model.match(asked[0], asked[1], asked[2], asked[3] == 1)
    for (choice, target, reward, ended), outcome in zip(asked.T, found, strict=True):
        assert (outcome >= 0) == any(
            p > 0 and (t, e) == (target, ended) and (r == reward or not model.reads_reward)
            for p, t, r, e in rows_[choice]
        )


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_reader_agrees_with_the_general_one_or_declines(seed):
    random = np.random.default_rng(seed)
    # These hold the bytes with which an entry begins.
    lookalike = np.frombuffer(b"(\4\0\0\0g\xe0?", float).item()
    rewards = [0, 1, -7, 1064, 0.5, lookalike if seed % 4 == 3 else 2.0]

    def entry():
        return (
            random.random(),
            int(random.integers(2000)),
            rewards[random.integers(6)],
            seed % 2 > 0,
        )

    states = [
        {a: [entry() for _ in range(random.integers(1, 4))] for a in range(3)} for _ in range(9)
    ]
    changes = [
        lambda row: row[1].clear(),
        lambda row: row.update({0: row.pop(0)}),
        lambda row: row.update({2: tuple(row[2])}),
        lambda row: row[2].append((1, 2, 0, False)),
        lambda row: row[0].insert(0, (0.5, np.int64(2), 0, False)),
        lambda row: row[1].append((0.5, 2, 2**40, 1)),
        lambda row: row[1].append([0.5, 2, 0, True]),
        lambda row: row.pop(2),
    ]
    if seed >= 8:
        changes[seed % 8](states[[0, 4, 8, 8][seed // 8 - 1]])
    quick, (lengths, columns) = unmarshalled(states, 3), forms._unpacked(states, 0, 3)
    assert (quick is None) == (seed >= 8 or seed % 4 == 3)
    if quick is not None:
        assert all(map(np.array_equal, [quick[0], *quick[1]], [lengths, *columns]))


def test_arrays_that_are_handed_over_give_the_same_table_in_place():
    random = np.random.default_rng(0)
    indptr, targets = np.arange(0, 400_001, 4), random.integers(6, size=400_000, dtype=np.int32)
    for chance in ([0.25] * 4, [0.1, 0.2, 0.3, 0.4]):
        chances, own = np.tile(chance, 100_000), targets.copy()
        copied = Dynamics(50_000, 2, indptr, own, chances, chances)
        assert np.array_equal(own, targets)
        taken = Dynamics(50_000, 2, indptr, own, chances, chances.copy(), copy=False)
        assert dynamics_hashes(taken) == dynamics_hashes(copied)
        assert np.shares_memory(taken.targets, own)
