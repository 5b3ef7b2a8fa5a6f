"""A step in JAX and in C, beside the Python that each replaces."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import models, stepping
from benchmarks.grids import boost
from benchmarks.specs import solved
from benchmarks.timing import duration, race, require, row, table, times
from shieldc import export
from shieldc_runtime import VectorShield

REPEATS = 300
MAIN = """#include <stdio.h>
#include <time.h>
#include "s.h"
int main(void) {{
    static int32_t steps[{count}][2];
    s_episode episode;
    int repeat, at, errors = fread(steps, sizeof steps, 1, stdin) != 1;
    clock_t start = clock();
    for (repeat = 0; repeat < {repeats}; repeat++) {{
        errors += s_start(&episode, {start});
        for (at = 0; at < {count}; at++)
            errors += !s_allowed(&episode, steps[at][0])
                      + s_advance(&episode, steps[at][0], steps[at][1], 0, false);
    }}
    printf("%g %d", (double)(clock() - start) / CLOCKS_PER_SEC, episode.state);
    return errors != 0;
}}
"""


def in_jax(case, shield, seed):
    replay, proposals = stepping.recorded_lanes(case, shield, "preemptive", seed)
    pure, wrapped = shield.functional(jnp), VectorShield(replay, shield, check_model=False)
    steps = jnp.array(proposals), jnp.array([batch[0] for batch in replay.batches])

    def step(carry, taken):
        return (carry := pure.advance(carry, *taken)), pure.mask(carry)

    rollout = jax.jit(lambda first, steps: jax.lax.scan(step, pure.start(first), steps))
    (bare, python, jitted), (_, _, (carry, masks)) = race(
        stepping.player(replay, proposals),
        stepping.player(wrapped, proposals),
        lambda: jax.block_until_ready(rollout(replay.first, steps)),
        rounds=9,
    )
    require(carry.ok.all() and np.array_equal(masks[-1], wrapped.action_masks()), "JAX")
    return [time / np.size(proposals) for time in (jitted, python - bare)]


def in_c(case, shield, seed, folder):
    actions, states, _ = stepping.record(case, shield, False, seed)
    export(shield, folder / "s.c", "c")
    (folder / "main.c").write_text(
        MAIN.format(count=len(states), repeats=REPEATS, start=case.start)
    )
    subprocess.run(["cc", "-O2", "s.c", "main.c"], cwd=folder, check=True)
    steps = np.array([actions, states], np.int32).T

    def play(steps=steps.tolist()):  # noqa: B008
        episode = shield.start(case.start)
        for action, state in steps:
            episode.advance(action, state)
        return episode.state

    (python,), (last,) = race(play, rounds=9)
    printed = subprocess.check_output([folder / "a.out"], input=steps.tobytes()).split()
    require(int(printed[1]) == last, "C")
    return float(printed[0]) / REPEATS / len(states), python / len(states)


def run(seed, folder):
    case = models.random_graph(100_000, 6, 2, 0.1, seed)
    shield = solved(case.spec(), case.env())
    case.start = int(shield.winning_region.argmax())
    table(f"A step outside Python ({case.name})", "In", "Step", "Against", "Its step", "Less by")
    for name, against, (ours, python) in [
        ("JAX, jitted, 1,024 lanes", "`VectorShield`", in_jax(case, shield, seed)),
        ("C, `-O2`", "`Episode.advance`", in_c(case, shield, seed, folder)),
    ]:
        row(name, duration(ours), against, duration(python), times(python / ours))
    export(boost(800), folder / "boost.c", "c")
    subprocess.run(["cc", "-Os", "-c", "boost.c"], cwd=folder, check=True)
    size = int(subprocess.check_output(["size", folder / "boost.o"]).split()[-3])
    table("The boost converter in C, `-Os`", "Cells", "Object code and data")
    row("640,000", f"{size:,} bytes")
