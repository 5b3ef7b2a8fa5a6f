"""Random simulators, in files: a change that bears on the model is refused, and no other is."""

import importlib.util
import itertools
import sys
from random import Random

import pytest

from shieldc import synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield

SPEC = {"labels": {"fell": {"info": "fell"}}, "ltl": "G !fell", "risk": 0.5}
HEADER = "import collections, dataclasses, enum, functools, types\nimport gymnasium, numpy\n"
SIMULATOR = '''
class Sim(gymnasium.Env):
    """{remark}"""
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.title = {remark!r}
        {in_init}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        {in_reset}
        return 0, {{}}

    def render(self):
        return {remark!r}

    def step(self, action):  # {remark}
{gap}
        fell = action == 1 and self.np_random.random() < {read}
        self.x = 3 if fell else self.x + 1
        return self.x, 0.0, self.x >= 2, False, {{"fell": fell}}
'''
# Each is some definitions, an expression that holds `V`, and one that reads it out of `H`.
# `N` makes a name unique.
HOLDERS = [
    ("", "[0, V]", "H[1]"),
    ("", "(V, 'a')", "H[0]"),
    ("", "{'k': V, 'j': 0}", "H['k']"),
    ("", "{(1, 2): V}", "H[1, 2]"),
    ("", "[V] * 100", "H[70]"),
    ("", "collections.deque([V])", "H[0]"),
    ("", "types.SimpleNamespace(f=V)", "getattr(H, 'f')"),
    ("", "(lambda: V)", "H()"),
    ("", "(lambda v: lambda: v)(V)", "H()"),
    ("", "(lambda v=V: v)", "H()"),
    ("def pickN(a, b):\n    return a", "functools.partial(pickN, V)", "H(0)"),
    ("def helperN():\n    return V", "helperN", "H()"),
    ("@functools.cache\ndef cachedN():\n    return V", "cachedN", "H()"),
    ("GLOBALN = V\ndef loadN():\n    return GLOBALN", "loadN", "H()"),
    ("@dataclasses.dataclass\nclass DataN:\n    f: object", "DataN(V)", "H.f"),
    ("class SlotN:\n    __slots__ = 'f'\n    def __init__(self, f): self.f = f", "SlotN(V)", "H.f"),
    ("class AttrN:\n    f = [V]", "AttrN()", "H.f[0]"),
    ("class KindN:\n    f = [V]", "KindN", "H.f[0]"),
    ("class PropN:\n    @property\n    def f(self): return V", "PropN()", "H.f"),
    ("class CallN:\n    def __call__(self): return V", "CallN()", "H()"),
    ("class StatN:\n    @staticmethod\n    def f(): return V", "StatN()", "H.f()"),
    ("class MethN:\n    def f(self): return V", "MethN().f", "H()"),
    (
        "class BaseN:\n    def f(self): return V\n"
        "class SubN(BaseN):\n    def f(self): return super().f()",
        "SubN()",
        "H.f()",
    ),
    (
        "class HideN:\n    def __init__(s): s.__f = V\n    def f(s): return s.__f",
        "HideN()",
        "H.f()",
    ),
    ("TupN = collections.namedtuple('TupN', 'f')", "TupN(V)", "H.f"),
]
NUMBERS = [("V", "H"), ("numpy.array([V])", "H[0]"), ("{V}", "min(H)"), ("str(V)", "float(H)")]


def written(seed, value, remark="As it was.", gap=""):
    """Write a simulator that keeps `value`, its chance of a fall, at some depth."""
    random, definitions = Random(seed), []
    held, read = random.choice(NUMBERS)
    held, reads = held.replace("V", repr(value)), [read]
    for depth in range(random.randint(0, 3)):
        defined, hold, read = (text.replace("N", str(depth)) for text in random.choice(HOLDERS))
        defined, hold = (text.replace("Simple" + str(depth), "SimpleN") for text in (defined, hold))
        definitions.append(defined.replace("V", held))
        held, reads = hold.replace("V", held), [read, *reads]
    root, parts = random.choice(["in_init", "in_reset", "global", "literal"]), {}
    expression = {"global": "KEPT", "literal": f"({held})"}.get(root, "self.kept")
    definitions += [f"KEPT = {held}"] * (root == "global")
    for place in ("in_init", "in_reset"):
        parts[place] = f"self.kept = {held}" if root == place else "pass"
    for read in reads:
        expression = read[::-1].replace("H", expression[::-1], 1)[::-1]
    body = SIMULATOR.format(remark=remark, gap=gap, read=expression, **parts)
    return HEADER + gap + "\n".join(definitions) + body


_serials = itertools.count()


def simulator(text, folder, monkeypatch):
    name = f"generated_{next(_serials)}"
    (file := folder / f"{name}.py").write_text(text)
    found = importlib.util.spec_from_file_location(name, file)
    monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(found))
    found.loader.exec_module(module)
    return module.Sim()


def check(seed, folder, monkeypatch):
    def make(*arguments, **options):
        return simulator(written(seed, *arguments, **options), folder, monkeypatch)

    shield = synthesize(SPEC, make(0.125), probe_steps=20 * (seed % 2), warn=False)
    assert shield.model.dynamics.probabilities.min() == 0.125
    same = make(0.125, remark="Only reworded.", gap="\n\n")
    assert synthesize(SPEC, same, probe_steps=20 * (seed % 2), warn=False).digest == shield.digest
    env = PostposedLTLShield(make(0.125, remark="Reworded again.", gap="\n"), shield)
    for _ in range(3):
        env.reset()
        env.step(1)
    with pytest.raises(ModelMismatchError, match="may_vary"):
        PostposedLTLShield(make(0.25), shield).reset()


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_only_a_change_that_bears_on_the_model_is_refused(first, tmp_path, monkeypatch):
    for seed in range(first, first + 20):
        check(seed, tmp_path, monkeypatch)
