"""What the command does when its surroundings fail, or it is told to stop."""

import os
import re
import signal
import subprocess
import sys
import time
from xml.dom.minidom import parse

import pytest

from benchmarks.specs import SPECS, lake_spec, solved
from shieldc import diff, explain, export, inspect, plot
from shieldc.exporters import room
from shieldc_runtime import ArtifactError, load
from tests.grid.plants import Plant, cart, square
from tests.helpers import ROOT, python

MAIN = "from shieldc.cli import main; main()"
PATHS = {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'runtime'}"}


@pytest.mark.parametrize(
    ("redirection", "code"),
    [("> /dev/full", 2), (">&-", 0), (">&- 2>&- <&-", 0), ("> /dev/full 2> /dev/full", 2)],
)
def test_a_stream_that_fails_is_not_a_no(redirection, code, lake_file):
    command = f'"{sys.executable}" -m shieldc verify "{lake_file}" {redirection}'
    done = subprocess.run(command, shell=True, capture_output=True, env=os.environ | PATHS)
    assert (done.returncode, b"Traceback" in done.stderr) == (code, False)


def test_a_broken_pipe_is_not_a_no(lake_file):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "shieldc", "inspect", lake_file]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=os.environ | PATHS)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, b"")


def test_a_fault_of_its_own_is_not_a_no(lake_file):
    done = python("-c", f"import shieldc; shieldc.verify = None; {MAIN}", "verify", lake_file)
    assert (done.returncode, "a fault in shieldc" in done.stderr) == (3, True)


def test_sigterm_while_writing_leaves_the_old_file_and_no_other(lake_file):
    old = lake_file.read_bytes()
    script = f"import os; os.fsync = lambda fd: os.kill(os.getpid(), 15); {MAIN}"
    done = python("-c", script, "synth", SPECS / "taxi.yaml", "--probe-steps", 0, "-o", lake_file)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, "")
    assert (list(lake_file.parent.iterdir()), lake_file.read_bytes()) == ([lake_file], old)


def test_a_simulator_cannot_swallow_sigterm(folder):
    (folder / "a.yaml").write_text("env: {entry_point: a.py:make}\nltl: 'true'")
    program = (
        "import os, time\ntry: os.kill(os.getpid(), 15); time.sleep(9)\nexcept: time.sleep(500)"
    )
    (folder / "a.py").write_text(program)
    assert python("-m", "shieldc", "synth", "a.yaml").returncode == 128 + signal.SIGTERM


ENDLESS = """
import numpy as np
from shieldc.cli.process import guarded
from shieldc.kernels import runner

def spin(flag):
    while flag[0]:
        flag[1] = flag[flag[1] % 2] + 1

with guarded():
    runner(10**9)(spin, np.zeros(2, int))
    print(flush=True)
    runner(10**9)(spin, np.ones(2, int))
"""


def test_ctrl_c_does_not_wait_for_a_kernel():
    options = {"stdout": subprocess.PIPE, "env": os.environ | PATHS}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([sys.executable, "-c", ENDLESS], **options) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(60) == 130
        finally:
            process.kill()


@pytest.mark.slow
def test_a_damaged_numba_cache_is_rebuilt(folder):
    (folder / "adding.py").write_text("def add(a, b):\n    return a + b\n")
    script = "import adding; from shieldc.kernels import *; print(run_compiled(adding.add, 2, 3))"

    def run():
        assert python("-c", script, env={"NUMBA_CACHE_DIR": "cache"}).stdout == "5\n"
        return {file: file.read_bytes() for file in folder.glob("cache/*/*.nb[ic]")}

    whole = run()
    assert len(whole) == 2
    for file, content in whole.items():
        damaged = content[:200] + bytes(len(content) - 200) if file.suffix == ".nbc" else b""
        file.write_bytes(damaged)
        assert run()[file] != damaged


def test_pyyaml_needs_no_libyaml(folder):
    (folder / "bad.yaml").write_text("ltl: G é\nenv: \x01\n")
    script = f"import sys; sys.modules['yaml._yaml'] = None; {MAIN}"
    done = python("-c", script, "synth", SPECS / "taxi.yaml", "bad.yaml", "--probe-steps", 0)
    assert (done.returncode, "1 of 2" in done.stdout, "bad.yaml:2:" in done.stderr) == (2, 1, 1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (lambda data: data.replace(b"\r\n", b"\n"), "line endings"),
        (lambda data: data.replace(b"\n", b"\r\n"), "line endings"),
        (lambda data: re.sub(rb"(?<!\r)\n", b"\r\n", data), "line endings"),
        (lambda data: data.decode(errors="replace").encode(), "its encoding"),
    ],
)
def test_what_git_did_to_an_artifact_is_named(damage, cause, lake_file):
    lake_file.write_bytes(damage(lake_file.read_bytes()))
    with pytest.raises(ArtifactError, match=cause):
        load(lake_file)


def test_control_characters_in_names_stay_text(folder):
    name = "a\nFORGED\x01\x1b\uffff\u2028"
    lake = lake_spec({"properties": {name: {"ltl": f'G !"{name}"'}}})
    lake["labels"] = {name: {"tiles": "H"}}
    grid = square(9, f'G("{name}" < 0.5)')
    grid["state"][name] = grid["state"].pop("x")
    for shield in solved(lake), solved(grid, Plant(cart)):
        plot(shield, "a.svg")
        assert "FORGED" in parse("a.svg").toxml()
        text = f"{explain(shield, 4)}\n{inspect(shield)}"
        assert "a\\nFORGED" in text
        assert not re.search("^FORGED|[\x01\x1b\u2028]", text, re.M)


def test_a_big_export_is_announced_and_one_too_big_is_refused(taxi, folder, monkeypatch, caplog):
    sizes = []
    monkeypatch.setattr(room, "_BIG", 0)
    monkeypatch.setattr(room, "_shown", lambda size: sizes.append(size) or "some")
    for format in ("umb", "c"):
        export(taxi, f"taxi.{format}", format)
        assert f"taxi.{format} will be about some" in caplog.text
        assert sizes.pop() == pytest.approx((folder / f"taxi.{format}").stat().st_size, rel=0.2)
    with pytest.raises(ArtifactError, match="is free"):
        room.announce("new/huge.umb", 10**18)


def test_diff_lines_up_monitors_that_count_different_things():
    def shield(trigger):
        counter = {"frequency": {"unsafe": trigger, "alpha": "1/2", "burst": 300}}
        labels = {"a": {"actions": 0}, "b": {"states": 1}}
        return solved(lake_spec(counter, is_slippery=False) | {"labels": labels})

    report = diff(shield("a"), shield("b"))
    assert report.allowed.count and report.blocked.count
