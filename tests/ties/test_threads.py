"""Other threads neither disturb a synthesis nor are disturbed. A simulator's own are refused."""

import queue
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from shieldc import SpecError, synthesize
from shieldc_runtime import PostposedLTLShield
from tests.ties.simulators import FORD, Ford
from tests.ties.test_starts import BOAT, Boat


@contextmanager
def beside(work):
    """Repeat `work` in another thread for as long as the block runs, and raise its errors."""
    done, interval = threading.Event(), sys.getswitchinterval()

    def repeat():
        while work() or not done.is_set():
            pass

    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            sys.setswitchinterval(interval)
        future.result()


class Slow(Ford):
    def slips(self):
        time.sleep(0.001)
        return super().slips()


KEPT = {"generator": np.random.default_rng(0)}


class Stray(Ford):
    def slips(self):
        return KEPT["generator"].random() < 1e-9


def draw():
    random.random(), np.random.normal(), KEPT["generator"].random()  # noqa: NPY002


def test_another_threads_draws_are_not_the_simulators():
    alone = synthesize(FORD, Slow(), probe_steps=10)
    with beside(draw):
        assert synthesize(FORD, Slow(), probe_steps=10).digest == alone.digest
        with pytest.raises(SpecError, match=r"test_threads\.py:\d+: .*cannot reach"):
            synthesize(FORD, Stray(), probe_steps=10)


def test_another_thread_plays_on_under_its_shield():
    env = PostposedLTLShield(Boat(), shield := synthesize(BOAT, Boat(), probe_steps=10))

    def episode():
        env.reset()
        env.step(1)
        PostposedLTLShield(Boat(), shield).reset()

    with beside(episode):
        assert synthesize(BOAT, Boat(), probe_steps=10).digest == shield.digest


def test_syntheses_at_once_agree_and_leave_nothing_behind():
    before = dict(vars(Boat)), sys.getrecursionlimit(), list(sys.path)
    with ThreadPoolExecutor(2) as pool:
        digests = set(pool.map(lambda _: synthesize(BOAT, Boat(), probe_steps=50).digest, range(6)))
    assert digests == {synthesize(BOAT, Boat(), probe_steps=50).digest}
    assert before == (dict(vars(Boat)), sys.getrecursionlimit(), sys.path)


def in_a_thread(work):
    (thread := threading.Thread(target=work)).start()
    thread.join()


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work)


def through_a_queue(work):
    queue.Queue().put(work)


@pytest.mark.parametrize("hand_over", [in_a_thread, in_a_pool, through_a_queue])
def test_a_simulator_that_works_in_another_thread_is_refused(hand_over):
    class Threaded(Ford):
        def slips(self):
            falls = []
            hand_over(lambda: falls.append(self.np_random.random() < 1e-9))
            return any(falls)

    with pytest.raises(SpecError, match=r"test_threads\.py:\d+: it hands work to another thread"):
        synthesize(FORD, Threaded(), probe_steps=0)


def test_so_is_one_that_a_thread_of_its_own_moves():
    done, env = threading.Event(), Ford()
    env.weather = threading.Thread(target=done.wait)
    env.weather.start()
    try:
        with pytest.raises(SpecError, match="a thread of its own"):
            synthesize(FORD, env, probe_steps=0)
    finally:
        done.set()
