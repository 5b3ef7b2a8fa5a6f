"""The manual's commands, programs and specs run as they are written."""

import ast
import doctest
import os
import re
import shutil
import subprocess
import sys
from runpy import run_path
from textwrap import indent

import pytest
import yaml

import shieldc
import shieldc_runtime
from benchmarks.specs import SPECS
from shieldc import summarize, synthesize
from shieldc.spec.document import parse_spec
from shieldc_runtime.artifact.datasets import DATASETS
from shieldc_runtime.envs import monitors, wrappers
from shieldc_runtime.envs.vector import wrapper
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language, section=None):
    text = (ROOT / page).read_text()
    text = text.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else text
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def shell(script):
    prelude = f"""set -e
        python() {{ "{sys.executable}" "$@"; }}
        shieldc() {{ python -m shieldc "$@"; }}
    """
    paths = {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'runtime'}"}
    command = ["bash", "-c", prelude + script]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | paths)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/commands.md",
        "docs/runtime.md",
        "docs/models.md",
        pytest.param("docs/teams.md", marks=pytest.mark.slow),
    ],
)
def test_commands_and_programs(page, folder):
    shutil.copytree(SPECS, folder / "specs")
    # Installing and testing are run as written by .ci/run.
    shell(re.sub(r"python -m pip .*? && |python -m pytest.*", "", "".join(blocks(page, "sh"))))
    result = python("-c", "".join(blocks(page, "python")))
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(folder):
    page = "docs/tutorial.md"
    for block in blocks(page, "(?:python|yaml)"):
        if named := re.match(r"# (\S+)\n", block):
            (folder / named[1]).write_text(block[named.end() :])
    for name in ("drone.py", "drone.yaml"):
        assert (folder / name).read_text() == (SPECS / name).read_text()
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.M)
    assert len(commands) == (ROOT / page).read_text().count("\n$ ")
    for command, shown in commands:
        printed = shell(command)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_readme_shows_the_shipped_drone():
    assert indent(blocks("README.md", "python")[0], "    ") in (SPECS / "drone.py").read_text()
    assert blocks("README.md", "yaml") == [(SPECS / "drone.yaml").read_text()]


def test_the_worked_example_of_risk(folder):
    shutil.copy(SPECS / "drone.py", folder)
    (folder / "risky.yaml").write_text(*blocks("docs/risk.md", "yaml"))
    shield = synthesize("risky.yaml", probe_steps=0)

    def state(distance, battery):
        return shield.state_of({"distance": distance, "battery": battery})

    episode = shield.start(state(5, 11))
    episode.advance(1, state(6, 10))
    assert episode.allowance == pytest.approx(0.0084)


def test_the_api_page_is_current_and_whole():
    """To renew it: python docs/api.py > docs/api.md"""
    page = (ROOT / "docs/api.md").read_text()
    assert page == run_path(ROOT / "docs/api.py")["reference"]() + "\n"
    errors = (ROOT / "docs/errors.md").read_text()
    for name in {*shieldc.__all__, *shieldc_runtime.__all__} - {"__version__"}:
        assert f"### {name}\n" in page or f"`{name}`" in errors, name


def test_the_errors_page_quotes_real_messages():
    files = [*(ROOT / "shieldc").rglob("*.py"), *(ROOT / "runtime").rglob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    cells = re.findall(r'^\| `\w+` \| (".*?") \|', (ROOT / "docs/errors.md").read_text(), re.M)
    quotes = re.findall(r'"(.*?)"', " ".join(cells))
    assert quotes
    assert [quote for quote in quotes if quote not in texts] == []


PREAMBLE, *RECIPES = blocks("docs/spec.md", "yaml", section="Recipes")


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_compiles_and_blocks_something(recipe, folder):
    shutil.copy(SPECS / "water_tank.py", folder)
    (folder / "recipe.yaml").write_text(PREAMBLE + recipe)
    assert summarize(synthesize("recipe.yaml", probe_steps=100)).blocked_actions > 0


@pytest.mark.parametrize("page", ["docs/spec.md", "docs/models.md", "docs/teams.md"])
def test_specs_have_no_mistakes(page):
    for text in set(blocks(page, "yaml")) - {PREAMBLE, *RECIPES}:
        labels = "" if "env" in yaml.safe_load(text) else "labels: {hole: {tiles: H}}\n"
        parse_spec(labels + text).problems.raise_any()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = r'(?:\]\(|src=")(?!https:)([^)#"]*)#?([^)"]*)'
    for target, anchor in re.findall(links, page.read_text()):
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
