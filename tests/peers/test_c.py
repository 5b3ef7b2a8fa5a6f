"""The exported C, under a strict compiler and its sanitisers."""

import platform
import subprocess

import numpy as np
import pytest

from benchmarks.grids import boost
from benchmarks.specs import SPECS, solved
from shieldc import export
from shieldc_runtime import ArgumentError, ModelMismatchError
from tests.grid.plants import Plant, cart, square
from tests.helpers import cli
from tests.runtime.play.walks import KINDS, shield_of, walk

pytestmark = pytest.mark.peers
STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITISED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-O1"]

PLAY = r"""
    s_episode episode;
    int action, state, ended, bits, at;
    double reward;
    while (scanf("%d %d %lf %d %d", &action, &state, &reward, &ended, &bits) == 5) {
#ifdef s_INFO
        printf("%d", action == -1 ? s_start(&episode, state)
                                  : s_advance(&episode, action, state, reward, ended, bits));
#else
        printf("%d", action == -1 ? s_start(&episode, state)
                                  : s_advance(&episode, action, state, reward, ended));
#endif
        printf(" %d", episode.violated);
        for (at = -1; at <= s_N_ACTIONS; at++) printf(" %d", s_allowed(&episode, at));
        puts("");
    }
"""
FIND = r"""
    double values[2];
    while (scanf("%lf %lf", values, values + 1) == 2) printf("%d\n", (int)s_state_of(values));
"""


def run(shield, body, rows=(), flags=()):
    export(shield, "s.c", "c")
    main = f'#include <stdio.h>\n#include "s.h"\nint main(void) {{{body}return 0;}}\n'
    subprocess.run(
        [*STRICT, *SANITISED, *flags, "s.c", "-xc", "-"], input=main, text=True, check=True
    )
    given = "\n".join(" ".join(map(repr, row)) for row in rows)
    done = subprocess.run(
        "./a.out",
        input=given,
        text=True,
        capture_output=True,
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def table(text):
    return np.array([line.split() for line in text.splitlines()], int)


@pytest.mark.parametrize("kind", KINDS)
def test_masks_are_an_episodes(kind, folder):
    steps = walk(kind, 30_000)
    rows = zip(*((column * 1).tolist() for column in steps[:5]), strict=True)
    found = table(run(shield_of(kind), PLAY, rows))
    assert not found[:, [0, 2, -1]].any()
    assert np.array_equal(found[:, 1], steps.violated)
    assert np.array_equal(found[:, 3:-1], steps.masks)


def test_after_an_error_nothing_is_allowed(lake, folder):
    start, good = (-1, 16, 0, 0, 0), (0, 8, 0, 0, 0)
    bad = {
        (-1, 64, 0, 0, 0): 1, (-1, -(2**31), 0, 0, 0): 1, (4, 8, 0, 0, 0): 1, (-2, 8, 0, 0, 0): 1,
        (0, 2**31 - 1, 0, 0, 0): 1, (0, 8, np.nan, 0, 0): 1, (-1, 19, 0, 0, 0): 2,
        (2, 17, 0, 0, 0): 3, (0, 27, 0, 0, 0): 4, (0, 19, 0, 1, 0): 4,
    }  # fmt: skip
    found = table(run(lake, PLAY, [row for each in bad for row in (start, each, good)]))
    assert found[:, 0].tolist() == [code for error in bad.values() for code in (0, error, 5)]
    assert not found[1::3, 2:].any()
    assert not found[2::3, 2:].any()


@pytest.mark.parametrize("kind", ["grid", "variables", "pendulum"])
@pytest.mark.parametrize("flags", [[], ["-mfpmath=387"]][: 1 + (platform.machine() == "x86_64")])
def test_states_are_found_as_in_python(kind, flags, folder):
    shield = shield_of(kind) if kind in KINDS else solved(SPECS / "continuous/pendulum.yaml")
    states, random = shield.model.states, np.random.default_rng(0)
    columns = []
    for at in range(2):
        edges = np.array(states.axes[at].edges) if kind != "variables" else np.arange(16.0)
        odd = [np.nan, np.inf, -1e300, *random.normal(0, 30, 50)]
        near = np.concatenate([edges, np.nextafter(edges, -99), edges + 6 * np.pi, odd])
        columns.append(random.choice(near, 5000).tolist())

    def state_of(values):
        try:
            return shield.state_of(
                {v.name: x for v, x in zip(states.variables, values, strict=True)}
            )
        except ModelMismatchError:
            return -1

    expected = list(map(state_of, zip(*columns, strict=True)))
    assert max(expected) > 50
    assert table(run(shield, FIND, zip(*columns, strict=True), flags))[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "flags", [["-U__DBL_MANT_DIG__", "-D__DBL_MANT_DIG__=24"], ["-ffast-math"]]
)
def test_other_arithmetic_does_not_compile(lake, flags, folder):
    export(lake, "s.c", "c")
    done = subprocess.run(["cc", *flags, "-c", "s.c"], capture_output=True, text=True)
    assert (done.returncode, "IEEE 754" in done.stderr) == (1, True)


def test_names_stay_text(folder):
    name, spec = '*/ "\\??/ $constants NAME_x %s\né', square(5)
    spec["state"][name] = spec["state"].pop("y")
    body = 'const char *names[] = s_VARIABLES; printf("%s|%s", names[1], s_DIGEST);'
    shield = solved(spec, Plant(cart))
    assert run(shield, body) == f"{name}|{shield.digest}"


def test_the_boost_converter_is_small(folder):
    export(boost(800), "boost.c", "c")
    subprocess.run([*STRICT, "-Os", "-c", "boost.c"], check=True)
    sizes = subprocess.run(["size", "boost.o"], capture_output=True, text=True, check=True)
    assert int(sizes.stdout.split()[-3]) <= 16_000


def test_only_its_own_files_are_replaced(lake, lake_file, folder):
    for _ in range(2):
        assert "lake.h" in cli("export", lake_file, "--format", "c", "-o", "lake.c").stdout
    (folder / "mine.h").write_text("int mine;")
    for name, message in (
        ("mine.c", "left alone"),
        ("my-lake.c", "identifier"),
        ("a.h5", "NAME.c"),
    ):
        with pytest.raises(ArgumentError, match=message):
            export(lake, name, "c")
    assert not (folder / "mine.c").exists()
