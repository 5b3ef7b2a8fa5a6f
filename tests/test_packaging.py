"""Both distributions, installed as users install them and run outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.specs import SPECS
from tests.helpers import ROOT

pytestmark = pytest.mark.packaging

USE_THE_RUNTIME = """
import sys, gymnasium, shieldc_runtime
from importlib.resources import files
env = shieldc_runtime.PreemptiveLTLShield(gymnasium.make("FrozenLake8x8-v1"), sys.argv[1])
print(env.reset()[1]["action_mask"].sum(), files("shieldc_runtime").joinpath("py.typed").is_file())
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("source") / "shieldc"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-m.",
        cwd=copy,
    )
    return copy


def install(repository, part, how, folder):
    if how == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository / part, cwd=folder)
        (source,) = folder.glob("*.whl")
    else:
        source = f"git+{repository.as_uri()}" + (f"#subdirectory={part}" if part else "")
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "--no-compile", source, cwd=folder)
    return folder / "venv/bin"


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_the_compiler(repository, how, tmp_path):
    scripts = install(repository, "", how, tmp_path)
    run(scripts / "shieldc", "synth", SPECS / "frozen_lake_8x8.yaml", "-o", "a.h5", cwd=tmp_path)
    assert run(scripts / "python", "-c", USE_THE_RUNTIME, "a.h5", cwd=tmp_path) == "4 True\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/shieldc/py.typed"))
    run(scripts / "pip", "install", "--no-compile", repository / "runtime", cwd=tmp_path)
    both = subprocess.run([scripts / "shieldc", "--version"], capture_output=True, text=True)
    assert "Both shieldc and shieldc-runtime are installed" in both.stderr


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_the_runtime_alone(repository, how, tmp_path, lake_file):
    scripts = install(repository, "runtime", how, tmp_path)
    assert run(scripts / "python", "-c", USE_THE_RUNTIME, lake_file, cwd=tmp_path) == "4 True\n"
    listed = run(scripts / "pip", "list", "--format=freeze", cwd=tmp_path).lower().split()
    installed = {line.partition("==")[0] for line in listed}
    assert "shieldc-runtime" in installed
    assert not installed & {"shieldc", "typer", "rich", "pyyaml", "numba", "lark", "pydantic"}
