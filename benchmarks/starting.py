"""Whole processes, beside the imports that they cannot do without."""

import subprocess
import sys

from benchmarks.specs import SPECS
from benchmarks.timing import duration, race, row, table, times


def process(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return lambda check=True: subprocess.run(command, check=check, capture_output=True, **options)


def run(seed, folder):
    table("Start-up", "Process", "Time", "Its imports alone", "Ratio")
    synth = "-m", "shieldc", "synth", SPECS / "frozen_lake_8x8.yaml"
    for_compiler, for_runtime = "numpy, h5py, gymnasium, typer, yaml", "numpy, h5py, gymnasium"
    for name, arguments, libraries in [
        ("`synth`, FrozenLake 8x8, probe off", (*synth, "--probe-steps", 0), for_compiler),
        ("`synth`, FrozenLake 8x8, probe on", synth, for_compiler),
        ("`import shieldc_runtime`", ("-c", "import shieldc_runtime"), for_runtime),
    ]:
        (ours, floor), _ = race(
            process(*arguments, cwd=folder),
            process("-c", f"import {libraries}", cwd=folder),
            rounds=9,
        )
        row(name, duration(ours), duration(floor), times(ours / floor))
