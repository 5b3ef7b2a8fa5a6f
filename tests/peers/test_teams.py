from functools import cache
from importlib import import_module

import numpy as np
import pytest
from masa.common.multi_agent import LabelledParallelEnv
from masa.envs.multiagent.matrix import chicken
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.test import parallel_api_test
from pettingzoo.utils import turn_based_aec_to_parallel
from sb3_contrib import MaskablePPO

from benchmarks.peers import masa_games
from benchmarks.specs import SPECS, never, solved
from shieldc import explain, simulate, synthesize, verify
from shieldc_runtime import CoalitionLTLShield, ModelMismatchError, PreemptiveLTLShield
from tests.runtime.envs.teams.games import WAYS, play
from tests.runtime.envs.test_joint_actions import Pumps, shield_for

pytestmark = pytest.mark.peers


class Lanes(masa_games.Collisions):
    """The last agent may not leave the bottom row, so that others can keep away from it."""

    def legal_actions(self, state, agent):
        return (0, 2, 4) if agent == self.possible_agents[-1] else tuple(range(5))


@cache
def game_of(kind, *sizes):
    game = kind(*sizes)
    return game, getattr(game, "labels", chicken.label_fn)


@pytest.mark.parametrize(
    ("arguments", "members"),
    [
        *(((chicken.ChickenMatrix,), members) for members in ([0], [1], [0, 1])),
        *(((masa_games.Collisions, 4, 2), members) for members in ([0], [0, 1])),
        *(((Lanes, 3, 2), members) for members in ([0], [1], [0, 1])),
        *(((Lanes, 2, 3), members) for members in ([1], [0, 1], [0, 2], [0, 1, 2])),
    ],
)
def test_the_tables_are_masas_and_the_rectangles_no_smaller(arguments, members):
    game, label_fn = game_of(*arguments)
    coalition = [game.possible_agents[at] for at in members]
    spec = {"coalition": coalition, "label_fn": label_fn, "dfa": never("crash")}
    shield = synthesize(spec, game, probe_steps=200, allow_losing_starts=True)
    peer = masa_games.shielded(game, label_fn, coalition, "decentralised")
    assert np.array_equal(shield.winning_region, peer.winning_region)
    assert np.array_equal(shield.safe_actions, peer.safe_joint_actions)
    ours = np.array(list(map(shield.action_parts.rectangle, shield.safe_actions)))
    assert (ours.sum(axis=1) >= peer.independent_joint_actions.sum(axis=1)).all()
    assert not (ours & ~shield.safe_actions).any()


@pytest.mark.parametrize(("side", "count", "safe"), [(8, 2, 100_800), (3, 3, 63_000)])
def test_known_counts(side, count, safe):
    game = masa_games.Collisions(side, count)
    shield = solved({"label_fn": game.labels, "dfa": never("crash")}, game)
    assert shield.safe_actions.sum() == safe


@pytest.mark.parametrize(("mode", "execution"), WAYS)
def test_an_outsider_that_sees_the_members_moves_cannot_cause_a_crash(mode, execution):
    def chase(game, actions):
        def crashes(move):
            (target,) = game.successors(game.get_state_id(), actions | {"agent_2": move})
            return bool(game.labels(target))

        return {"agent_2": max(np.roll((0, 2, 4), actions["agent_2"]).tolist(), key=crashes)}

    def is_bad(rewards, infos):
        return game.labels(game.get_state_id())

    game, label_fn = game_of(Lanes, 3, 3)
    spec = {"coalition": ["agent_0", "agent_1"], "label_fn": label_fn, "ltl": "G !crash"}
    game._start_state = int(np.ravel_multi_index([0, 2, 7], game.cells))
    env = CoalitionLTLShield(game, solved(spec, game), mode, execution)
    assert play(env, 3000, is_bad, chase) == 0 < play(game, 300, is_bad, chase)


def test_a_table_is_compared_at_attach():
    shield = synthesize(SPECS / "teams/chicken.yaml", probe_steps=500)
    parallel_api_test(
        CoalitionLTLShield(LabelledParallelEnv(chicken.ChickenMatrix(), chicken.label_fn), shield)
    )
    game = chicken.ChickenMatrix()
    game._transition_matrix[:, 0, 0] = [0, 0, 0, 0, 1]
    with pytest.raises(ModelMismatchError, match="does not lie inside"):
        CoalitionLTLShield(game, shield)
    game = chicken.ChickenMatrix()
    game.label_fn = lambda observation: {"crash"}
    with pytest.raises(ModelMismatchError, match="label_fn"):
        CoalitionLTLShield(game, shield)


@pytest.mark.parametrize(
    ("module", "name", "kwargs", "size"),
    [
        ("bertrand", "BertrandMatrix", {}, 1),
        ("inspection", "InspectionMatrix", {}, 1),
        ("dpgg", "DPGGMatrix", {}, 1),
        ("congestion", "CongestionMatrix", {}, 4),
    ],
)
def test_games_that_masa_cannot_shield_are_explored(module, name, kwargs, size):
    found = import_module(f"masa.envs.multiagent.matrix.{module}")
    game = getattr(found, name)(**kwargs)
    spec = {
        "coalition": game.possible_agents[:size],
        "label_fn": "env.label_fn",
        "ltl": "G !unsafe",
    }
    shield = synthesize(spec, game, probe_steps=1000)
    report = simulate(shield, spec, game, episodes=10)
    assert (report.ok, report.shielded.violations, report.unshielded.violations > 0) == (1, 0, 1)
    parallel_api_test(CoalitionLTLShield(game, shield, execution="decentralised"))


def test_tic_tac_toe_is_never_lost():
    shield = synthesize(SPECS / "teams/tic_tac_toe.yaml", probe_steps=1000)
    assert verify(shield).ok
    env = CoalitionLTLShield(tictactoe.env(), shield)
    for corner in (0, 2, 6, 8):
        env.reset()
        observations = env.step({"player_1": corner})[0]
        assert observations["player_2"]["action_mask"].nonzero()[0].tolist() == [4]
    assert "against player_1=" in str(explain(shield, {"board": [1, 2, 0, 0, 0, 0, 0, 0, 0]}))
    parallel_api_test(env)

    def is_lost(rewards, infos):
        return rewards["player_2"] < 0

    for game in (tictactoe.env(), turn_based_aec_to_parallel(tictactoe.raw_env())):
        assert play(CoalitionLTLShield(game, shield, "postposed"), 2000, is_lost) == 0
    assert play(turn_based_aec_to_parallel(tictactoe.env()), 200, is_lost) > 0


@pytest.mark.parametrize("kind", ["vector", "switches"])
def test_maskable_ppo_trains_on_joint_actions(kind):
    spills = []
    env = PreemptiveLTLShield(Pumps(kind), shield_for(kind))
    learner = MaskablePPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0)
    learner.learn(512, lambda scope, _: spills.append(scope["infos"][0]["spill"]) or True)
    assert (len(spills), any(spills)) == (512, False)
