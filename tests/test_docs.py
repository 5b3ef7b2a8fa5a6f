"""The manual's commands, programs and specs run as they are written."""

import doctest
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from benchmarks.specs import SPECS
from shieldc import summarize, synthesize
from shieldc.spec.document import parse_spec
from shieldc_runtime.artifact.datasets import DATASETS
from shieldc_runtime.envs import monitors, wrappers
from shieldc_runtime.envs.vector import wrapper
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/ci.md",
        "docs/commands.md",
        "docs/runtime.md",
        "docs/spec.md",
        "docs/shipping.md",
        "docs/teams.md",
    ],
)
def test_commands_and_programs(page, folder, lake):
    shutil.copytree(SPECS, folder / "specs")
    if page == "docs/runtime.md":
        lake.save("frozen_lake_8x8.h5")
    # Installing and testing are run as written by .ci/run.
    script = re.sub(r"python -m pip .*? && |python -m pytest", "", "".join(blocks(page, "sh")))
    prelude = f'set -e; shieldc() {{ "{sys.executable}" -m shieldc "$@"; }}\n'
    paths = {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'runtime'}"}
    subprocess.run(["bash", "-c", prelude + script], check=True, env=os.environ | paths)
    result = python("-c", "".join(blocks(page, "python")))
    assert result.returncode == 0, result.stderr


PREAMBLE, *RECIPES = blocks("docs/recipes.md", "yaml")


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_compiles_and_blocks_something(recipe, folder):
    shutil.copy(SPECS / "water_tank.py", folder)
    (folder / "recipe.yaml").write_text(PREAMBLE + recipe)
    assert summarize(synthesize("recipe.yaml", probe_steps=100)).blocked_actions > 0


@pytest.mark.parametrize(
    "page", ["README.md", "docs/spec.md", "docs/risk.md", "docs/explore.md", "docs/continuous.md"]
)
def test_specs_have_no_mistakes(page):
    for text in blocks(page, "yaml"):
        labels = "" if "env" in yaml.safe_load(text) else "labels: {hole: {tiles: H}}\n"
        parse_spec(labels + text).problems.raise_any()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or f"#-{anchor}\n" in file.read_text().lower().replace(" ", "-")


def test_the_layout_page_lists_every_dataset_under_its_part():
    rows = (ROOT / "docs/artifact.md").read_text().splitlines()
    for name, dataset in DATASETS.items():
        assert any(f"`{name}`" in row and f"| `{dataset.part}` |" in row for row in rows), name


@pytest.mark.parametrize("module", [wrappers, monitors, wrapper])
def test_each_wrappers_example_runs(module, folder, lake):
    lake.save("frozen_lake_8x8.h5")
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)
