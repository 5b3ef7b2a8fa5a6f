import json

import pytest

import shieldc
from benchmarks.specs import SPECS
from shieldc_runtime import load
from tests.helpers import LAKE_YAML, cli, python


def test_writes_the_artifact_here_and_sums_it_up(folder, lake):
    result = cli("synth", SPECS / "frozen_lake_8x8.yaml")
    assert result.exit_code == 0
    assert "28 of 64" in result.stdout
    assert result.stderr == ""
    assert load(folder / "frozen_lake_8x8.h5").digest == lake.digest


def test_env_and_env_arg(folder):
    (folder / "lake.yaml").write_text(LAKE_YAML)
    arguments = [
        "--env",
        "FrozenLake-v1",
        "--env-arg",
        "is_slippery=false",
        "--env-arg",
        "map_name=4x4",
    ]
    assert cli("synth", "lake.yaml", "-o", "new/dry.h5", *arguments).exit_code == 0
    assert load("new/dry.h5").safe_actions.sum() == 39


@pytest.mark.parametrize(
    ("text", "arguments", "code", "message"),
    [
        (
            LAKE_YAML.replace("when: hole", "when: hoel"),
            [],
            2,
            "lake.yaml:11: unknown label 'hoel'",
        ),
        (LAKE_YAML, ["--env-arg", "slippery=1"], 2, "unexpected keyword argument 'slippery'"),
        (LAKE_YAML, ["--env-arg", "slippery"], 2, "KEY=VALUE"),
        (LAKE_YAML, ["--env-arg", "success_rate=1.2"], 2, "not negative"),
        (LAKE_YAML, ["-o", "lake.yaml"], 2, "overwrite a file of another kind"),
        (LAKE_YAML, ["-o", "lake.h5/x.h5"], 2, "cannot write"),
        (LAKE_YAML, ["-o", "x" * 300], 2, "too long"),
        (LAKE_YAML, ["other/lake.yml"], 2, "both be written"),
        ("", [], 2, "the spec is empty"),
        (LAKE_YAML, ["--env-arg", "desc=[HSH, HHG]"], 1, "no policy is safe"),
        (
            LAKE_YAML.replace("tiles: H", "reward: -10"),
            ["--env", "Taxi-v4", "--env-arg", "fickle_passenger=true"],
            1,
            "left its model",
        ),
    ],
)
def test_a_failed_run_says_why_and_changes_nothing(folder, text, arguments, code, message):
    (folder / "lake.yaml").write_text(text)
    (folder / "lake.h5").write_bytes(b"old")
    result = cli("synth", "lake.yaml", *arguments)
    assert result.exit_code == code
    assert message in result.stderr
    assert {f.name: f.read_text() for f in folder.iterdir()} == {
        "lake.yaml": text,
        "lake.h5": "old",
    }


def test_losing_starts_can_be_allowed(folder):
    (folder / "lake.yaml").write_text(LAKE_YAML)
    result = cli("synth", "lake.yaml", "--env-arg", "desc=[HSH, HHG]", "--allow-losing-starts")
    assert (result.exit_code, "0 of 1 win" in result.stdout) == (0, True)


def test_many_specs_go_on_after_a_failure(folder):
    (folder / "loses.yaml").write_text(LAKE_YAML.replace("tiles: H", "tiles: S"))
    result = cli("synth", "loses.yaml", "missing.yaml", SPECS / "taxi.yaml", "-o", "out", "--json")
    assert [report["exit_code"] for report in json.loads(result.stdout)["specs"]] == [1, 2, 0]
    assert result.exit_code == 2
    assert [file.name for file in (folder / "out").iterdir()] == ["taxi.h5"]


def test_json_is_alone_on_stdout_whatever_the_environment_prints(folder):
    (folder / "loud.py").write_text(
        "import os, gymnasium\n"
        "def make():\n"
        "    print('python'); os.write(1, b'native')\n"
        "    return gymnasium.make('FrozenLake8x8-v1')\n"
    )
    result = python(
        "-m", "shieldc", "synth", SPECS / "frozen_lake_8x8.yaml", "--env", "loud.py:make", "--json"
    )
    assert json.loads(result.stdout)["specs"][0]["winning_states"] == 28
    assert "python" in result.stderr
    assert "native" in result.stderr


def test_a_small_model_does_not_import_numba(folder):
    result = python("-X", "importtime", "-m", "shieldc", "synth", SPECS / "taxi.yaml")
    assert result.returncode == 0
    assert " h5py" in result.stderr
    assert "numba" not in result.stderr


def test_version():
    assert cli("--version").stdout == f"shieldc {shieldc.__version__}\n"


@pytest.mark.slow
def test_a_long_stage_shows_a_bar_on_a_terminal_and_nowhere_else(folder):
    (folder / "slow.py").write_text("import time\nlabels = lambda state: time.sleep(0.02) or []")
    (folder / "lake.yaml").write_text(LAKE_YAML + "label_fn: slow:labels")
    command = ["-m", "shieldc", "synth", "lake.yaml", "--probe-steps", "0"]
    on_terminal = f"import pty, sys; pty.spawn([sys.executable, *{command}])"
    assert "Labelling states" in python("-c", on_terminal, env={"TERM": "xterm"}, input="").stdout
    assert python(*command).stderr == ""
