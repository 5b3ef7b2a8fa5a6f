"""Print the tables of docs/performance.md: `python -m benchmarks [SECTION...] [--seed N]`."""

import argparse
import os
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from shieldc import ShieldWarning, kernels

SECTIONS = [
    "solving",
    "pipeline",
    "stepping",
    "risk",
    "exploring",
    "grids",
    "teams",
    "shipping",
    "starting",
    "scaling",
    "features",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"unknown sections: {', '.join(sorted(unknown))}")

warnings.simplefilter("ignore", ShieldWarning)
os.environ["TQDM_DISABLE"] = "1"
kernels.runner(10**9)  # as in a process that has already met a large model
for section in arguments.sections or SECTIONS:
    with TemporaryDirectory() as folder:
        import_module(f"benchmarks.{section}").run(arguments.seed, Path(folder))
