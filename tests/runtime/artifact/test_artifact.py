import mmap
import os
import pickle
import shutil
import signal
import stat
from dataclasses import replace
from hashlib import sha256

import gymnasium as gym
import h5py
import numpy as np
import pytest

from benchmarks import models
from benchmarks.specs import SPECS, solved
from shieldc import verify
from shieldc_runtime import ArtifactError, MonitorSafety, PostposedLTLShield, load
from shieldc_runtime.artifact import codec, container, hashing
from shieldc_runtime.artifact.datasets import DATASETS
from specs.courier import Courier
from specs.drone import Drone
from tests.helpers import LAKE_YAML, ROOT, python

# Written by released versions. They must load, unchanged, for ever.
RELEASED = {
    "format1_taxi.h5": "140b78ad5ecf057a7455c139678063551b5bef171db2dbe22d58d7bcdeecc850",
    "format1_lake_risk.h5": "84f2d2599c6b0875dcc8548bae763c8bfd7819b94a28571946961e152af9f5f0",
    "format1_door_key.h5": "639ab2d9888bff6e22ebd21e0af995928be63331ed4a700c3cf4385024970425",
    "format2_blackjack.h5": "359a1bfee17c215035d2952c8b89b6f641fdb4fa4c2452f378696c0cced74d37",
    "format2_chicken.h5": "cd43134d0c196e8a478c486e0b939e627424cfc991922726d18d0fedbd8d13b8",
    "format2_cliff_rate.h5": "310bd3f2970c27b32da63164af9694d55c0d94f95093bb9dd4dc90f62ed84093",
    "format2_courier.h5": "76c8cc72a1320eafaa77178c621d79226f0985a09db3ef8e81057acd1f058610",
    "format2_drone.h5": "4fc6fb8eca4a481dc9e57f42c8156e238e6bc62ce60931782b06391c0a4dd0af",
    "format2_lake_deadline.h5": "8f86d117d8e72a390e36e4882cbd74dc36660cb4e137b487b5cbc4424a5bc35a",
    "format2_lake_horizon.h5": "63ee18c10874919c4dde345d89db498724e0e0b7e5d68d98e86c0603cb3e0fd6",
    "format2_lake_risk.h5": "76a3f82541a55d05d43d257e8789f2a5eccace9262412718addcb45278258b47",
    "format2_lake_state_fn.h5": "2b1ca495f9228c037b628ba7483787c47de86f7e6e357d5dafd12e0b9f689214",
    "format2_lava_gap.h5": "d5bcbe1a950538abc4cf32eb891e60cdd35495d36232facb60db2c5c6ee656ec",
    "format2_pendulum.h5": "1473ed24c8dadb23fd2182e55f53160caec969996dd8e4f081b2928d90e4c7d9",
    "format2_placeholder.h5": "f3ecd2ef3523169099ca940c48f9ac62041aaddfe5249ab344b77be4f33b9894",
    "format2_pumps.h5": "450d36824a5d786c2736bb4b5702fddc0c219fb1d51d882ecc4385dff6d07940",
    "format2_terminal.h5": "8adf568ab9d7fe521f4c8339239815e138a83149b8dbd19213cb76bde077886f",
    "format3_drone.h5": "9335ef11e1decc495017c88b53578289cb9a772135d7b5f4e243a994d063e7f6",
    "format3_pole.h5": "e7a2a709a518c068ffdc1b1f47f732b5a85d2c6dd39013d8fcebbc2284b20bca",
}


@pytest.mark.parametrize(("name", "digest"), RELEASED.items())
def test_released_artifacts_open_whole(name, digest, tmp_path):
    shield = load(ROOT / "tests/fixtures" / name, digest=digest)
    assert verify(shield).ok
    assert replace(shield).hashes == shield.hashes
    assert shield.start(int(shield.model.starts[0])).mask().any()


def test_the_fixtures_have_every_dataset():
    found = set()
    for name in RELEASED:
        with h5py.File(ROOT / "tests/fixtures" / name) as file:
            file.visit(found.add)
    assert found >= set(DATASETS)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("2_blackjack", lambda: gym.make("Blackjack-v1")),
        ("2_courier", Courier),
        ("2_drone", Drone),
        ("2_lake_horizon", lambda: gym.make("FrozenLake-v1")),
        ("3_drone", Drone),
        ("2_pendulum", lambda: gym.make("Pendulum-v1")),
    ],
)
def test_released_artifacts_attach_and_play(name, make):
    env = PostposedLTLShield(make(), ROOT / f"tests/fixtures/format{name}.h5")
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(300):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()
        else:
            assert info["action_mask"].any()


def test_plain_h5py_reads_it_and_can_check_it_as_the_docs_say(lake, lake_file):
    with h5py.File(lake_file) as file:
        assert file.attrs["format_version"] == 3
        assert np.array_equal(file["safe_actions"], lake.safe_actions)
        starts = file["model/starts"][()]
        line = f"model/starts <i4 1 {sha256(starts.tobytes()).hexdigest()}\n"
        assert file.attrs["sha256_starts"].decode() == sha256(line.encode()).hexdigest()
        parts = sorted(key[7:] for key in file.attrs if key.startswith("sha256_"))
        lines = [f"{p} {file.attrs['sha256_' + p].decode()}\n" for p in parts if p != "about"]
    assert sha256("".join(lines).encode()).hexdigest() == lake.digest


def test_a_loaded_shield_saves_to_the_same_bytes(lake_file, tmp_path):
    load(lake_file).save(tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == lake_file.read_bytes()


def test_a_pinned_digest(lake, lake_file):
    assert load(lake_file, digest=lake.digest).digest == lake.digest
    for wrong in ("0" * 64, "", lake.digest[:12]):
        with pytest.raises(ArtifactError, match="not the pinned"):
            load(lake_file, digest=wrong)


def test_a_comment_or_an_upgrade_leaves_the_digest_alone(lake, folder):
    (folder / "lake.yaml").write_text(LAKE_YAML + "# reviewed\n")
    other = replace(solved("lake.yaml"), origin={"versions": {"numpy": "9"}})
    assert other.digest == lake.digest
    assert other.hashes["about"] != lake.hashes["about"]


@pytest.mark.slow
def test_the_same_bytes_from_two_folders_and_two_hash_seeds(tmp_path):
    for seed in ("1", "2"):
        shutil.copytree(SPECS, tmp_path / seed)
        arguments = [tmp_path / seed / name for name in ("water_tank_valve.yaml", "taxi.yaml")]
        python(
            "-m", "shieldc", "synth", *arguments, cwd=tmp_path / seed, env={"PYTHONHASHSEED": seed}
        )
    for name in ("water_tank_valve.h5", "taxi.h5"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


@pytest.mark.slow
def test_damage_gives_an_error_or_the_identical_shield(cliff, tmp_path):
    file, random = tmp_path / "cliff.h5", np.random.default_rng(0)
    cliff.save(file)
    whole, refused = file.read_bytes(), 0
    for trial in range(1000):
        damaged, at = bytearray(whole), random.integers(len(whole))
        if trial % 5:
            damaged[at] ^= 1 << random.integers(8)
        else:
            del damaged[at:]
        file.write_bytes(damaged)
        try:
            assert replace(load(file)).hashes == cliff.hashes
        except ArtifactError:
            refused += 1
    assert refused > 500


def swapped(**options):
    def edit(file):
        del file["winning_region"]
        file.create_dataset("winning_region", dtype=bool, **options)

    return edit


def linked(name, link):
    def edit(file):
        file.copy(name, h5py.File(file.filename + ".other", "w"))
        del file[name]
        file[name] = link(file.filename + ".other", name)

    return edit


def virtual(file):
    del file["winning_region"]
    file.create_virtual_dataset("winning_region", h5py.VirtualLayout((128,), bool))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file: file.attrs.modify("format_version", 4), "format version 4.*Upgrade"),
        (lambda file: file.attrs.clear(), "not a shield"),
        (lambda file: file["safe_actions"].write_direct(np.ones((128, 4), bool)), "tables hash"),
        (lambda file: file["about/blame"].write_direct(np.ones((2, 2), "i4")), "about hash"),
        (lambda file: file.pop("model/rewards"), "digest does not match"),
        (lambda file: file.create_group("extra"), "no part of a shield"),
        (linked("model", h5py.ExternalLink), "is a link"),
        (linked("safe_actions", h5py.ExternalLink), "is a link"),
        (linked("safe_actions", lambda file, name: h5py.SoftLink("/winning_region")), "is a link"),
        (swapped(shape=(128,), external=[("elsewhere.bin", 0, 128)]), "external"),
        (virtual, "virtual"),
        (swapped(shape=(2**50,)), "more data than the file holds"),
        (swapped(shape=(2**40,), chunks=(2**20,), compression="gzip"), "compressed"),
    ],
)
def test_edited_files_are_refused(lake_file, edit, message):
    with h5py.File(lake_file, "r+") as file:
        edit(file)
    with pytest.raises(ArtifactError, match=message):
        load(lake_file)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("model/targets", lambda array: array - 1),
        ("model/indptr", lambda array: array[::-1]),
        ("monitor/transitions", lambda array: array + 1),
        ("safe_actions", lambda array: array[1:]),
        ("safe_actions", lambda array: (array.view("u1") * 2).view(bool)),
        ("labels/letters", lambda array: np.array(b"[1]")),
        ("environment/ties", lambda array: np.array(b"{}")),
    ],
)
def test_nonsense_with_a_correct_digest_is_refused(lake, lake_file, name, change):
    datasets = codec.encode(lake)
    datasets[name] = change(datasets[name])
    container.write(lake_file, datasets, hashing.part_hashes(datasets), 3)
    with pytest.raises(ArtifactError, match="do not fit together"):
        load(lake_file)


@pytest.mark.parametrize("path", [SPECS / "taxi.yaml", SPECS, SPECS / "missing.h5"], ids=str)
def test_what_is_not_hdf5(path):
    with pytest.raises(ArtifactError, match=r"not an HDF5 file|cannot read"):
        load(path)


SYNTH = "from shieldc.cli.app import app; app(['synth', sys.argv[1], '-o', sys.argv[2]])"


def test_a_kill_while_writing_leaves_the_old_artifact(lake_file):
    old = lake_file.read_bytes()
    script = f"import os, sys; os.fsync = lambda fd: os.kill(os.getpid(), 9); {SYNTH}"
    assert python("-c", script, SPECS / "taxi.yaml", lake_file).returncode == -signal.SIGKILL
    assert lake_file.read_bytes() == old


def test_running_out_of_space_leaves_the_old_artifact_and_no_litter(lake_file):
    old = lake_file.read_bytes()
    script = f"import resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000)); {SYNTH}"
    result = python("-B", "-c", script, SPECS / "taxi.yaml", lake_file)
    assert (result.returncode, "cannot write it" in result.stderr) == (2, True)
    assert lake_file.read_bytes() == old
    assert list(lake_file.parent.iterdir()) == [lake_file]


def test_a_file_that_another_process_has_open_is_replaced(lake, lake_file, taxi):
    with h5py.File(lake_file) as reader:
        assert python("-c", f"import sys; {SYNTH}", SPECS / "taxi.yaml", lake_file).returncode == 0
        assert np.array_equal(reader["safe_actions"], lake.safe_actions)
    assert load(lake_file).digest == taxi.digest


def test_the_new_file_has_ordinary_permissions(lake, tmp_path):
    previous = os.umask(0o027)
    try:
        lake.save(tmp_path / "lake.h5")
    finally:
        os.umask(previous)
    assert stat.S_IMODE((tmp_path / "lake.h5").stat().st_mode) == 0o640


def test_loading_keeps_no_file_open(lake_file):
    before = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    shield = load(lake_file)
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) == before
    lake_file.write_bytes(b"")
    assert shield.safe_actions.sum() == 61


def test_a_mapped_shield_uses_the_files_pages_and_outlives_its_replacement(lake, tmp_path):
    case, file = models.lake(150, 0.01, 0), tmp_path / "a.h5"
    (shield := solved(case.spec(), case.env())).save(file)
    mapped = load(file, shield.digest, mapped=True)
    assert isinstance(mapped.model.dynamics.targets.base.base.obj, mmap.mmap)
    lake.save(file)
    assert replace(mapped).hashes == shield.hashes == pickle.loads(pickle.dumps(mapped)).hashes
    assert verify(mapped, allow_losing_starts=True).ok
    episode = MonitorSafety(case.env(), mapped)
    episode.reset(seed=0)
    episode.step(1)
