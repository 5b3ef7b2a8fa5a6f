import os

import gymnasium as gym
import pytest
from hypothesis import HealthCheck, settings

from benchmarks.specs import SPECS
from shieldc import kernels, synthesize

pytest.register_assert_rewrite("tests.runtime.envs.trajectories")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
os.environ["TQDM_DISABLE"] = "1"
if "Taxi-v4" not in gym.registry:  # Gymnasium 1.2
    gym.register("Taxi-v4", gym.spec("Taxi-v3").entry_point, max_episode_steps=200)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skipping_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skipping_in_ci((yield))


def _no_skipping_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


def pytest_ignore_collect(collection_path, config):
    """Tests against peers import them, so they are not even collected unless asked for."""
    if collection_path.name == "peers" and "not peers" in config.option.markexpr:
        return True
    return None


@pytest.fixture(params=["interpreted", "compiled"])
def either_kernel(request, monkeypatch):
    steps = 10**18 if request.param == "interpreted" else 0
    monkeypatch.setattr(kernels, "_interpreted_steps_left", steps)


@pytest.fixture(scope="session")
def lake():
    return synthesize(SPECS / "frozen_lake_8x8.yaml", probe_steps=0)


@pytest.fixture(scope="session")
def cliff():
    return synthesize(SPECS / "cliff_walking.yaml", probe_steps=0)


@pytest.fixture(scope="session")
def taxi():
    return synthesize(SPECS / "taxi.yaml", probe_steps=0)


@pytest.fixture
def lake_file(lake, tmp_path):
    lake.save(tmp_path / "lake.h5")
    return tmp_path / "lake.h5"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
