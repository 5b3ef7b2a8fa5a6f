"""A function's fingerprint follows what it does, on any version of Python."""

import itertools
import pickle
import runpy

import cloudpickle
import pytest

from shieldc import synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield
from shieldc_runtime import load as load_shield
from shieldc_runtime.ties.code.syntax import uses_of
from tests.ties.simulators import FORD, Ford

STEP = '''
def step(self, action: int, *more, gain=2, **options) -> tuple:
    """Move."""
    total = sum(x * gain for x in self.parts if x) + len([y for y in more])
    try:
        match action:
            case 1 | 2 if total > 3:
                self.note = f"{total:>{gain}} of {action!r}"
    except KeyError:
        total -= (lambda z: -z)(1)
    return total, {1, 2} & set(options), 1e3, b"a"[::-1]
'''
_serials = itertools.count()


@pytest.fixture
def load(tmp_path):
    def load(text, edited=None):
        (file := tmp_path / f"sim{next(_serials)}.py").write_text("\n" * next(_serials) + text)
        function = runpy.run_path(file)["step"]
        file.write_text(edited or text)
        return uses_of(function)

    return load


def test_the_fingerprint_is_the_same_on_every_python(load):
    assert (
        load(STEP).code_hash == "f8d2129f945d5badc46762927fc9971398ec4fea85b796bc9ac0215785df441f"
    )


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ('"""Move."""', "# Move.", True),
        ("action: int", "action", True),
        ("x * gain", "(x\n  * gain)", True),
        ("1e3", "1000.0", True),
        ("1e3", "1000", False),
        ("x * gain", "x + gain", False),
        ("-z", "+z", False),
        ("KeyError", "ValueError", False),
        ("!r", "!s", False),
    ],
)
def test_it_follows_the_code_and_not_its_layout(load, old, new, is_same):
    assert (load(STEP).code_hash == load(STEP.replace(old, new)).code_hash) == is_same


def test_lambdas_on_one_line_are_told_apart(load):
    pair = "step = [lambda x: x + 1, lambda x: x + 2]"
    first, second = (load(f"{pair}[{at}]").code_hash for at in (0, 1))
    assert first != second == load("step = lambda x: x + 2").code_hash


def test_a_file_that_was_edited_after_its_import_does_not_speak_for_the_running_code(load):
    other = STEP.replace("total > 3", "total > 4")
    running = load(other, edited=STEP)
    assert not running.has_source
    assert running.code_hash != load(STEP).code_hash
    assert running.code_hash == load(other, edited="\n").code_hash
    assert load(STEP, edited="# A remark.\n" + STEP).code_hash == load(STEP).code_hash


MOSSY = """
from dataclasses import dataclass

@dataclass
class Moss:
    depth: float
    slip: float = 0.005

class Mossy(Ford):
    def __init__(self):
        self.moss, self.colour = Moss(1), "green"

    def slips(self):
        self.moss.depth += 0
        return self.np_random.random() < getattr(self.moss, "slip") * 1
"""


def test_a_shield_fits_the_same_code_with_or_without_its_source(tmp_path):
    def make(text, has_source):
        (file := tmp_path / f"mossy{next(_serials)}.py").write_text(text)
        names = {"Ford": Ford, "__name__": "__main__"}
        exec(compile(text, file if has_source else "<string>", "exec"), names)
        return names["Mossy"]()

    for has_source in (True, False):
        synthesize(FORD, make(MOSSY, has_source), probe_steps=100).save(tmp_path / "mossy.h5")
        shield, env = load_shield(tmp_path / "mossy.h5"), make(MOSSY, not has_source)
        for each in (env, pickle.loads(cloudpickle.dumps(env))):
            assert PostposedLTLShield(each, shield).reset()[0] == 0
        with pytest.raises(ModelMismatchError, match="`slips` has changed"):
            PostposedLTLShield(make(MOSSY.replace("* 1", "* 9"), False), shield)
