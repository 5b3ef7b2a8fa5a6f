from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.specs import lake_spec, solved
from shieldc import SpecError, limits, synthesize
from shieldc.spec.document import read_spec
from shieldc.spec.formula import FormulaError
from shieldc.spec.minimise import minimised
from shieldc.spec.syntax import parse_guard, parse_ltl
from shieldc_runtime import LosingStateError
from shieldc_runtime.core.model import Labelling, Letter
from tests.oracles import games

LETTERS = [(), ("a",), ("a", "b"), ("b",)]


def monitor(**keys):
    spec = read_spec({"label_fn": list, **keys})
    labelling = Labelling(tuple(map(Letter, LETTERS)), np.arange(4), None)
    result = spec.monitor(labelling)
    spec.problems.raise_any()
    return result


def violated(monitor, trace):
    state = monitor.initial
    for letter in trace:
        state = monitor.transitions[state, letter]
    return monitor.accepting[state]


def holds(formula, trace, at=0, hope=True):
    """On a prefix. Past its end everything is `hope`, which each negation turns round."""
    if at >= len(trace):
        return hope
    operator, *parts = formula

    def part(index, ahead=0):
        return holds(parts[index], trace, at + ahead, hope)

    def negated(index):
        return not holds(parts[index], trace, at, not hope)

    ever = range(len(trace) - at + 1)
    match operator:
        case "!":
            return negated(0)
        case "&" | "|":
            return (all if operator == "&" else any)([part(0), part(1)])
        case "->":
            return negated(0) or part(1)
        case "<->":
            return (part(0) and part(1)) or (negated(0) and negated(1))
        case "X":
            return part(0, parts[1])
        case "F" | "G":
            steps = range(parts[1], sum(parts[1:]) + 1) if parts[1:] else ever
            return (all if operator == "G" else any)(part(0, i) for i in steps)
        case "U" | "W":
            until = any(part(1, i) and all(part(0, j) for j in range(i)) for i in ever)
            return until or (operator == "W" and all(part(0, i) for i in ever))
        case "R":
            return all(part(1, i) or any(part(0, j) for j in range(i)) for i in ever)
    return operator == "true" or operator in LETTERS[trace[at]]


def text(formula):
    match formula:
        case (atom,):
            return atom
        case ("X", operand, steps):
            return f"X[{steps}] {text(operand)}"
        case (operator, operand, first, length):
            return f"{operator}[{first}:{first + length}] {text(operand)}"
        case (operator, operand):
            return f"{operator} {text(operand)}"
    return f"({text(formula[1])} {formula[0]} {text(formula[2])})"


@st.composite
def formulas(draw, depth=4, sign=1):
    """Safety formulas. `sign` is -1 under a negation, and 0 under both polarities."""
    small = st.integers(0, 3)
    unbounded = {1: ["G", "G", "W", "R"], -1: ["F", "U"], 0: []}[sign]
    kinds = [*unbounded, "F[", "G[", "X", "&", "|", "->", "!", "<->", "atom"]
    kind = draw(st.sampled_from(kinds)) if depth else "atom"

    def operand(turn=1):
        return draw(formulas(depth - 1, sign * turn))

    match kind:
        case "atom":
            return (draw(st.sampled_from(["a", "b"] * 4 + ["true", "false"])),)
        case "F[" | "G[":
            return kind[0], operand(), draw(st.integers(0, 2)), draw(small)
        case "X":
            return kind, operand(), draw(small)
        case "!" | "F" | "G":
            return kind, operand(-1 if kind == "!" else 1)
    turns = {"->": (-1, 1), "<->": (0, 0)}.get(kind, (1, 1))
    return kind, *map(operand, turns)


def traces(seed):
    random = np.random.default_rng(seed)
    yield from product(range(4), repeat=3)
    for length in range(1, 12):
        for _ in range(6):
            yield random.choice(4, length, p=random.dirichlet([0.5] * 4)).tolist()


def assert_minimal(monitor):
    blocks = monitor.accepting.astype(int)
    for _ in range(monitor.n_states):
        rows = np.column_stack([blocks, blocks[monitor.transitions]])
        blocks = np.unique(rows, axis=0, return_inverse=True)[1]
        if blocks.max() + 1 == monitor.n_states:
            return
    pytest.fail("two states are equivalent")


@pytest.mark.slow
@settings(max_examples=300)
@given(formulas(3) | formulas(2).map(lambda formula: ("G", ("->", ("a",), formula))))
def test_monitors_agree_with_a_trace_evaluator(formula):
    compiled = monitor(ltl=text(formula))
    assert_minimal(compiled)
    for trace in traces(0):
        assert violated(compiled, trace) != holds(formula, trace)


@given(st.lists(formulas(2), min_size=1, max_size=3))
def test_composition_keeps_the_language(parts):
    compiled = monitor(properties={f"p{i}": {"ltl": text(part)} for i, part in enumerate(parts)})
    assert_minimal(compiled)
    for trace in traces(1):
        assert violated(compiled, trace) != all(holds(part, trace) for part in parts)
        if violated(compiled, trace) and not violated(compiled, trace[:-1]):
            state = 0
            for letter in trace[:-1]:
                state = compiled.transitions[state, letter]
            culprit = compiled.culprits[compiled.blame[state, trace[-1]]]
            assert any(f"'p{i}'" in culprit for i, p in enumerate(parts) if not holds(p, trace))


@given(games(40))
def test_minimising_keeps_every_verdict(game):
    full = solved(game.spec(), game.env()).monitor
    small = minimised(full)
    pairs = [(full.initial, small.initial)]
    for big, little in pairs:
        assert full.accepting[big] == small.accepting[little]
        assert np.array_equal(full.safe_endings[big], small.safe_endings[little])
        pairs += set(zip(full.transitions[big], small.transitions[little], strict=True)) - set(
            pairs
        )


def test_a_deadline_is_not_met_by_ending_in_a_hole():
    with pytest.raises(LosingStateError):
        synthesize(lake_spec({"ltl": "F[0:5] goal"}, is_slippery=False))
    assert (
        synthesize(lake_spec({"ltl": "F[0:6] goal"}, is_slippery=False)).start(0).mask().sum() == 2
    )
    synthesize(lake_spec({"ltl": "F[0:5] goal", "on_termination": "stop"}, is_slippery=False))


@pytest.mark.parametrize(
    ("formula", "states"),
    [
        ("G(a -> F[0:1000] b)", 1002),
        ("G(a -> G[0:1000] b)", 1002),
        ("G(a -> G[12:1000] b)", 1500),
        ("G(a -> F[1:500] (b & X b))", 1500),
    ],
)
def test_open_deadlines_do_not_multiply(formula, states, monkeypatch):
    monkeypatch.setattr(limits, "MONITOR_STATES", 2500)
    monkeypatch.setattr(limits, "FORMULA_WORK", 400_000)
    assert 1000 <= monitor(ltl=formula).n_states <= states


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("G(a -> F b)", r"'F b' needs an unbounded F or U.*F\[0:10\] b"),
        ("a U b", "Use W in place of U, as in a W b"),
        ("G a -> b", r"'G a' is negated here.*F\[0:10\] !a"),
        ("!(a W b)", "not a safety property"),
        ("G a <-> b", "not a safety property"),
        ("GF a", "not a safety property"),
        ("F[5:1] a", "empty range"),
        ("F[5] a", r"Write X\[n\], F\[a:b\]"),
        ("F[0:1 0] a", "cannot read"),
        ("F[0:-1] a", "cannot read"),
        ("G(a -> b", "not closed"),
        ("G(a, b)", "unexpected ',' at character 4"),
        ("a b", "unexpected 'b'"),
        ("", "ends too soon"),
        ("!" * 5000 + "a", "nested deeper"),
        ("a | " * 30000 + "a", "100,000 characters"),
        ("F[0:999999999] a", "over the limit of 50,000 states"),
        ("G(a -> X[40] b)", "over the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals(formula, message):
    with pytest.raises(SpecError, match=message):
        monitor(ltl=formula)


def test_the_deepest_formula_compiles():
    assert monitor(ltl="G(a & " * 49 + "X b" + ")" * 49).n_states == 3


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a | b & !c -> d -> e", "(a | (b & !c)) -> (d -> e)"),
        ("not a and b or c", "(!a & b) | c"),
        ("G a W b R c && d", "(G a W (b R c)) & d"),
        ("XX!a || F [1 .. 2](b)", "X X !a | F[1:2] b"),
        ("low-fuel->note.1", "low-fuel -> note.1"),
        ('G!Goal & "G" & खतरा', "G !Goal & G & खतरा"),
    ],
)
def test_precedence_and_names(written, meant):
    assert parse_ltl(written).text() == meant


def test_guards_have_no_temporal_operators():
    assert parse_guard("G | X").labels() == ["G", "X"]
    for guard in ("G !a", "X[2] a", "a W b"):
        with pytest.raises(FormulaError, match="belong in `ltl`"):
            parse_guard(guard)


SPELLINGS = {
    **{f"G {no}a": "G !a" for no in "~¬"},
    **{f"{always} a": "G a" for always in ("[]", "□", "⬜", "◻", "G[0:]")},
    **{f"!{some}a": "G !a" for some in ("<>", "◇", "⋄", "♢", "F")},
    **{f"{then} a": "X a" for then in ("○", "◯", "X[!]", "F[1..1]", "G[1,1]", "G[1 to 1]")},
    **{f"a{sign}X b": "a & X b" for sign in ("&&", "/\\", "∧", "∩")},
    **{f"a{sign}X b": "a | X b" for sign in ("||", "\\/", "\N{LOGICAL OR}", "\N{UNION}")},
    **{f"a{sign}X b": "a -> X b" for sign in ("=>", "-->", "→", "⟶", "⇒", "⟹")},
    **{f"a{sign}X b": "a <-> X b" for sign in ("<=>", "<-->", "↔", "⇔")},
    **{f"a{sign}X b": "!(a <-> X b)" for sign in (" xor ", "^", "⊕")},
    "a | b xor X a & a -> X b": "(a | !(b <-> (X a & a))) -> X b",
    "a V b": "a R b",
    "G(a | 0) & X 1 & Xtrue": "G a",
    "G[2:] a": "X X G a",
    "G[2..$] a": "X X G a",
    "!F[2:] a": "X X G !a",
    "G(a -> Xb)": "G(a -> X b)",
    "XGa W b": "(X G a) W b",
    "XG[0:2] a": "G[1:3] a",
    "X[]a": "X G a",
    "F b -> (a U b)": "G !b | (a W b)",
    "(a U b) | G a": "a W b",
}


@pytest.mark.parametrize(("written", "meant"), SPELLINGS.items())
def test_spots_spellings(written, meant):
    first, second = monitor(ltl=written), monitor(ltl=meant)
    assert np.array_equal(first.transitions, second.transitions)


@pytest.mark.parametrize("name", ["Xb", "1", "V", "xor"])
def test_a_label_wins_over_a_spelling(name):
    spec = lake_spec({"ltl": f"G !{name}"}, is_slippery=False)
    declared = spec | {"labels": {name: {"states": 1}, "b": {"states": 4}}}
    given = spec | {"labels": {"b": {"states": 4}}, "label_fn": lambda s: [name] * (s == 1)}
    for each in (declared, given):
        assert solved(each).safe_actions[0].tolist() == [True, True, False, True]


def test_a_quoted_name_is_never_an_operator():
    with pytest.raises(SpecError, match="unknown label 'Xhole'"):
        solved(lake_spec({"ltl": 'G !"Xhole"'}))


@pytest.mark.parametrize(
    "typed", ["nothole", "no_hole", "⌐hole", "\N{EN DASH}hole", "holeless", "Ghol", "hole\u0304"]
)
def test_no_suggestion_changes_the_meaning(typed):
    with pytest.raises(SpecError, match=f"unknown label '{typed}'. Labels"):
        solved(lake_spec({"ltl": f"G {typed}"}))


@pytest.mark.parametrize("typed", ["Hole", "hloe", "holes", "hol"])
def test_a_slip_gets_a_suggestion(typed):
    with pytest.raises(SpecError, match="Did you mean 'hole'"):
        solved(lake_spec({"ltl": f"G !{typed}"}))


def test_at_least_is_not_read_as_implies():
    with pytest.raises(SpecError, match="write s >= 1"):
        solved(lake_spec({"ltl": "G(s => 1)", "state": {"s": "env.s"}}))


def test_a_property_sees_only_the_distinctions_that_it_reads(monkeypatch):
    monkeypatch.setattr(limits, "FORMULA_WORK", 50_000)
    names = [f"p{at}" for at in range(14)]
    sets = [tuple(sorted(n for at, n in enumerate(names) if s >> at & 1)) for s in range(1 << 14)]
    formula = f"G({' & '.join(names[:7])} -> F[0:200]({' | '.join(names[7:])}))"
    labelling = Labelling(tuple(map(Letter, sorted(sets))), np.arange(len(sets)), None)
    assert read_spec({"label_fn": list, "ltl": formula}).monitor(labelling).n_states == 202
