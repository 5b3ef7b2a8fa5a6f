import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.specs import SPECS, lake_spec
from shieldc import plot, synthesize
from shieldc.reports.plots.planes import plane_of
from tests.helpers import LAKE_YAML, cli

LAKE = SPECS / "frozen_lake_8x8.yaml"


def test_simulate(lake_file):
    result = cli("simulate", lake_file, "--spec", LAKE, "--episodes", 40, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["shielded"]["violations"]) == (0, 0)
    assert report["shielded"]["interventions"] > report["unshielded"]["interventions"] == 0
    assert report["unshielded"]["violations"] > 35
    assert (
        cli("simulate", lake_file, "--spec", LAKE, "--episodes", 40, "--json").stdout
        == result.stdout
    )


def test_simulate_says_no_to_a_violated_shield(lake, lake_file):
    replace(lake, safe_actions=np.ones((128, 4), bool)).save(lake_file)
    result = cli("simulate", lake_file, "--spec", LAKE, "--episodes", 5)
    assert (result.exit_code, "was violated" in result.stdout) == (1, True)


def test_simulate_says_no_when_the_environment_leaves_the_model(taxi, tmp_path):
    tied = taxi.ties.dependencies
    unbound = replace(tied, scope=tied.scope._replace(may_vary=frozenset(["fickle_passenger"])))
    replace(taxi, ties=replace(taxi.ties, dependencies=unbound)).save(tmp_path / "taxi.h5")
    fickle = ["--env-arg", "fickle_passenger=true"]
    result = cli("simulate", tmp_path / "taxi.h5", "--spec", SPECS / "taxi.yaml", *fickle)
    assert (result.exit_code, "left the shield's model" in result.stderr) == (1, True)


def test_exit_codes_and_json(lake_file, cliff, folder):
    cliff.save("cliff.h5")
    for code, *arguments in [
        (0, "verify", lake_file, "--spec", LAKE),
        (1, "verify", lake_file, "--spec", LAKE, "--env-arg", "is_slippery=false"),
        (2, "verify", lake_file, "--env", "Taxi-v4"),
        (2, "verify", LAKE),
        (0, "inspect", lake_file),
        (2, "inspect", "missing.h5"),
        (0, "explain", LAKE, "--state", 17),
        (0, "explain", lake_file, "--state", 17, "--monitor", "safe", "--action", 1),
        (2, "explain", lake_file, "--monitor", "nowhere"),
        (2, "explain", "missing.yaml"),
        (0, "diff", lake_file, lake_file),
        (1, "diff", lake_file, "cliff.h5"),
    ]:
        result = cli(*arguments, "--json")
        assert result.exit_code == cli(*arguments).exit_code == code
        assert ("error" in json.loads(result.stdout)) == (code == 2)


def test_plots(lake_file, taxi, folder):
    taxi.save("taxi.h5")
    assert cli("plot", lake_file, "-o", "lake.png").exit_code == 0
    assert (folder / "lake.png").read_bytes().startswith(b"\x89PNG")
    assert "monitor alone" in cli("plot", "taxi.h5", "-o", "taxi.svg").stdout
    assert "illegal | north" in (folder / "taxi.svg").read_text()
    assert cli("plot", "taxi.h5", "-o", "taxi.svg", "--shape", "25x20").stdout == "Wrote taxi.svg\n"


def test_explored_pairs_are_drawn_over_their_variables(folder):
    shield = synthesize(SPECS / "drone.yaml", probe_steps=0)
    plane = plane_of(shield)
    assert plane.states[5, 11] == shield.state_of({"distance": 5, "battery": 11})
    assert plane.states[10, 20] == -1
    assert plot(shield, "drone.svg")
    texts = set(ElementTree.parse("drone.svg").getroot().itertext())
    assert {"distance", "battery", "losing", "only action 0", "any action"} <= texts
    spec = lake_spec({"labels": {"end": {"terminated": True}}, "ltl": "G !end"})
    line = plane_of(synthesize(spec | {"state": {"at": "env.s"}}, probe_steps=0))
    assert (line.variables, line.states.shape) == (["at"], (16, 1))


@pytest.mark.parametrize(
    "arguments",
    [
        ["plot", "-o", "x.pdf"],
        ["plot", "-o", "x.png", "--shape", "8"],
        ["plot", "-o", "x.png", "--shape", "9x9"],
        ["export", "-o", "x.umb", "--format", "drn"],
        ["export", "-o", "lake.h5"],
    ],
)
def test_bad_outputs_write_nothing(lake_file, folder, arguments):
    old = lake_file.read_bytes()
    assert cli(*arguments, lake_file).exit_code == 2
    assert [file.read_bytes() for file in folder.iterdir()] == [old]


def test_names_stay_text(folder):
    name = "[red]$\\x$<b>"
    text = LAKE_YAML.replace("safe", f"'{name}'").replace("fell", '"\\e[2Jfell"')
    (folder / "odd.yaml").write_text(text)
    assert cli("synth", "odd.yaml").exit_code == 0
    assert repr(name) in cli("explain", "odd.h5").stdout
    assert name in cli("inspect", "odd.h5").stdout
    assert json.loads(cli("inspect", "odd.h5", "--json").stdout)["spec"] == text
    assert "\\x1b[2Jfell" in cli("explain", "odd.h5", "--monitor", "x").stderr
    cli("plot", "odd.h5", "-o", "odd.svg")
    assert name in ElementTree.parse("odd.svg").getroot().itertext()


def test_no_command_on_an_artifact_runs_what_it_names(lake, folder):
    (folder / "trap.py").write_text("open('ran', 'w')")
    spec = (
        "env: {entry_point: 'trap.py:f'}\nlabel_fn: 'trap:f'\nfrequency: {unsafe: hole, alpha: 0}"
    )
    replace(lake, spec=spec, origin={"entry_point": "trap:f"}).save("a.h5")
    for arguments in (["inspect"], ["verify"], ["explain", "--state", 17], ["diff", "a.h5"]):
        assert cli(*arguments, "a.h5").exit_code == 0
    assert not (folder / "ran").exists()
