import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv
from pettingzoo.test import parallel_api_test
from pettingzoo.utils import BaseParallelWrapper, OrderEnforcingWrapper, parallel_to_aec
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from benchmarks.specs import SPECS
from shieldc import SpecError, diff, explain, inspect, simulate, synthesize, verify
from shieldc_runtime import (
    ArgumentError,
    CoalitionLTLShield,
    LosingStateError,
    ModelMismatchError,
    PostposedLTLShield,
    ResetNeededError,
    UnsafeActionError,
    highest_score,
    load,
)
from specs.teams.robots import Robots
from tests.helpers import cli, python
from tests.runtime.envs.teams.games import WAYS, Miners, play, random_game, safe_by_definition

CRASH = {"labels": {"crash": {"info": "crash"}}, "ltl": "G !crash"}
MINE = {"labels": {"collapse": {"info": "collapse"}}, "ltl": "G !collapse"}


def first_observation(observations):
    return observations["a"]


@cache
def robots():
    return synthesize(CRASH, Robots(3), probe_steps=500)


@cache
def miner():
    return synthesize(MINE | {"coalition": "ann"}, Miners(), probe_steps=500)


def any_info(key):
    return lambda rewards, infos: any(info[key] for info in infos.values())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("members", [(1,), (0, 2), (0, 1, 2)])
def test_written_and_explored_models_give_what_the_definition_does(seed, members):
    game = random_game(seed)
    keys = {"coalition": ["abc"[at] for at in reversed(members)], "ltl": "G !bad"}
    keys["label_fn"] = lambda state: ["bad"] * (state == 6)
    options = {"allow_losing_starts": True, "probe_steps": 200}
    table = {"model": lambda game: game.table(), "state_fn": first_observation}
    written = synthesize(keys | table, game, **options)
    explored = synthesize(keys | {"state": {"at": "env.at"}}, game, **options)
    parts, expected = written.action_parts, safe_by_definition(game, members, 6)
    found = {(s, tuple(parts.action(a))) for s, a in np.argwhere(written.safe_actions[:6]).tolist()}
    assert found == expected
    for state in range(7):
        if f"({state},)" in explored.model.states.identities:
            mask = explored.safe_actions[explored.state_of({"at": state})]
            assert np.array_equal(mask, written.safe_actions[state])
    for outcome, joint in enumerate(() if len(members) == 3 else written.model.outsider_actions):
        choice = np.searchsorted(written.model.dynamics.indptr, outcome, "right") - 1
        state, action = divmod(int(choice), parts.count)
        others = [at for at in range(3) if at not in members]
        values = np.unravel_index(joint, [game.spaces[at].n for at in others])
        move = dict(zip((*members, *others), (*parts.action(action), *values), strict=True))
        successors = game.targets[state, *(move[at] for at in range(3))]
        assert written.model.dynamics.targets[outcome] in successors


def test_a_choice_is_disabled_where_the_table_lacks_an_outsiders_answer():
    game = random_game(0)
    del game.targets[state := next(key for key in game.targets if game.legal[0][key[0]].sum() > 1)]
    spec = {"model": lambda game: game.table(), "state_fn": first_observation, "coalition": "a"}
    spec |= {"labels": {"bad": {"states": 6}}, "ltl": "G !bad", "initial": 0}
    shield = synthesize(spec, game, probe_steps=0, allow_losing_starts=True)
    assert not shield.model.dynamics.enabled()[state[:2]]
    assert shield.model.dynamics.enabled()[state[0]].any()


@pytest.mark.parametrize(("mode", "execution"), WAYS)
def test_no_violation_and_the_parallel_api(mode, execution):
    env = CoalitionLTLShield(Robots(3), robots(), mode, execution)
    assert play(env, 1500, any_info("crash")) == 0 < play(Robots(3), 300, any_info("crash"))
    parallel_api_test(env, 100)


@pytest.mark.parametrize(("mode", "execution"), WAYS)
def test_agents_may_leave_at_different_times(mode, execution):
    def dig(game, actions):
        return {"bob": 1} if actions.get("bob") == 0 else {}

    env = CoalitionLTLShield(Miners(), miner(), mode, execution)
    assert play(env, 1500, any_info("collapse"), dig) == 0
    assert play(Miners(), 300, any_info("collapse"), dig) > 0
    parallel_api_test(env, 100)
    env.reset()
    assert env.step({"ann": 1, "bob": 2})[4]["bob"] == {"collapse": False}
    assert (env.agents, env.local_action_mask("ann").all()) == (["ann"], True)
    env.step({"ann": 2})
    with pytest.raises(ResetNeededError):
        env.step({})


def side_by_side(**options):
    env = CoalitionLTLShield(Robots(3), robots(), **options)
    env.reset()
    for actions in ({"red": 2, "blue": 0}, {"red": 0, "blue": 4}):
        env.step(actions)
    assert env.unwrapped.at == {"red": (1, 0), "blue": (1, 2)}
    return env


def test_centralised_allows_more_than_the_rectangle_and_decentralised_does_not():
    central, local = side_by_side(), side_by_side(execution="decentralised")
    assert (central.coalition_action_mask().sum(), local.coalition_action_mask().sum()) == (24, 20)
    (number, *_) = np.flatnonzero(central.coalition_action_mask() & ~local.coalition_action_mask())
    actions = dict(zip(central.coalition, robots().action_parts.action(number), strict=True))
    with pytest.raises(UnsafeActionError, match=r"red=\d, blue=\d"):
        local.step(actions)
    central.step(actions)


@pytest.mark.parametrize("execution", ["centralised", "decentralised"])
def test_one_member_is_overruled_and_pays_for_it(execution):
    env = side_by_side(mode="postposed", execution=execution, penalty=3)
    _, rewards, _, _, infos = pickle.loads(pickle.dumps(env)).step({"red": 3, "blue": 1})
    assert sorted((infos[a]["shield_intervened"], rewards[a]) for a in infos) == [(0, 0), (1, -3)]


def test_replacements_choose_and_are_checked():
    last = highest_score(lambda state: np.arange(5))
    env = side_by_side(mode="postposed", execution="decentralised", replacement=last)
    infos = env.step({"red": 3, "blue": 1})[4]
    assert [i["shield_executed_action"] for i in infos.values() if i["shield_intervened"]] == [4]
    for execution in ("centralised", "decentralised"):
        env = side_by_side(mode="postposed", execution=execution, replacement=lambda s, a, m: a)
        with pytest.raises(UnsafeActionError, match="chose badly"):
            env.step({"red": 3, "blue": 1})
        assert env.unwrapped.steps == 2


def test_an_outsider_is_never_altered_and_must_play_legally():
    game = random_game(1)
    spec = {
        "coalition": ["a", "b"],
        "labels": {"x": {"actions": {"a": 0}}},
        "ltl": "G(x -> X true)",
    }
    env = CoalitionLTLShield(game, synthesize(spec, game, probe_steps=0), "postposed")
    env.reset()
    while game.legal[2][game.at].all():
        env.step(dict.fromkeys("abc", 0))
    before, illegal = game.at, game.legal[2][game.at].argmin()
    for actions, message in [
        ({"a": 0, "b": 0, "c": illegal}, "is not legal now"),
        ({"a": 0, "b": 0}, "no action for c"),
        ({"a": 9, "b": 0, "c": 0}, "not an action"),
        ([0, 0, 0], "dictionary"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            env.step(actions)
    assert env.episode.state == env.shield.state_of(dict.fromkeys("abc", before))


class Reversed(BaseParallelWrapper):
    def __init__(self, env, shift=2):
        super().__init__(env)
        self.shift = shift

    def step(self, actions):
        return self.env.step({a: n and (n + self.shift - 1) % 4 + 1 for a, n in actions.items()})


def test_attaching_refuses_another_game():
    wrapped = synthesize(CRASH, Reversed(Robots(3)), probe_steps=300)
    env = CoalitionLTLShield(Reversed(Robots(3)), wrapped, "postposed")
    assert play(env, 500, any_info("crash")) == 0
    for game, shield, message in [
        (Robots(4), robots(), "`side` is 4, not 3"),
        (Robots(3, ("blue", "red")), robots(), "is for red .*, not blue"),
        (Miners(), robots(), "no agent 'blue'"),
        (Reversed(Robots(3)), robots(), r"wrappers \[\], not \['Reversed'\]"),
        (Robots(3), wrapped, r"wrappers \['Reversed'\]"),
        (Reversed(Robots(3), 1), wrapped, "`Reversed.shift` is 1, not 2"),
    ]:
        with pytest.raises(ModelMismatchError, match=message):
            CoalitionLTLShield(game, shield)
    with pytest.raises(ArgumentError, match="Use CoalitionLTLShield"):
        PostposedLTLShield(Robots(3), robots())


def test_mistakes_in_the_spec():
    continuous = Robots(3)
    continuous._actions = Box(0, 1)
    for keys, game, message in [
        ({"coalition": "green"}, Robots(3), "no agent 'green'. Agents: red, blue"),
        ({"coalition": []}, Robots(3), "at least 1"),
        ({"coalition": "red", "risk": 0.1}, Robots(3), "needs the coalition to be everyone"),
        ({"coalition": "red"}, "FrozenLake-v1", "needs a PettingZoo game"),
        ({}, continuous, "red's action space must be a zero-based Discrete"),
        ({"state": {"red": "env.at[red]"}}, Robots(3), r"Add `at_blue: \"env.at\['blue'\]\"`"),
    ]:
        with pytest.raises(SpecError, match=message):
            synthesize(CRASH | keys, game)


def test_a_risk_is_kept_by_a_whole_team():
    game = random_game(3)
    spec = {"label_fn": lambda s: ["bad"] * (s == 6), "ltl": "G !bad", "risk": 0.5, "horizon": 3}
    env = CoalitionLTLShield(game, synthesize(spec, game, probe_steps=300), "postposed")
    violations = 0
    for _ in range(300):
        env.reset()
        while env.agents:
            *_, truncations, infos = env.step(dict.fromkeys("abc", 1))
        assert all(truncations.values())
        violations += infos["a"]["shield_violated"]
    assert violations < 180


def test_a_time_in_the_observation_is_no_dead_end():
    spec = CRASH | {"state": {"at": "env.at", "steps": "env.steps"}, "ltl": "G !(crash | rest)"}
    spec["labels"] = CRASH["labels"] | {"rest": {"actions": {"red": 0}}}
    env = CoalitionLTLShield(game := Robots(2, max_steps=4), synthesize(spec, game, probe_steps=99))
    assert play(env, 100, any_info("crash")) == 0


def test_a_reward_label_is_of_any_member():
    spec = {"labels": {"goal": {"reward": 1}}, "ltl": "G !goal", "state": {"at": "env.at"}}
    env = CoalitionLTLShield(Robots(2), synthesize(spec, Robots(2), probe_steps=99), "postposed")
    assert play(env, 500, lambda rewards, infos: any(rewards.values())) == 0


def test_a_turn_based_game_that_hides_a_move_is_refused():
    class OneByOne(parallel_to_aec_wrapper):
        pass

    game = OrderEnforcingWrapper(OneByOne(Miners()))
    spec = MINE | {"coalition": "ann", "explore": {}}
    with pytest.raises(SpecError, match="hides state"):
        synthesize(spec, game)  # The first agent's move is not observed.


@pytest.mark.slow
def test_reports_name_each_agents_action(folder):
    shield, spec = miner(), MINE | {"coalition": "ann"}
    strained = shield.state_of({"ann": 1, "bob": 1})
    text = "action 1 (ann=1), against bob=1, can lead"
    shield.save("a.h5")
    assert text in str(explain(load("a.h5"), strained))
    assert text in cli("explain", "a.h5", "--state", strained, "--action", "ann=1").stdout
    assert "team     ann" in str(inspect(shield))
    enabled = np.tile(shield.model.dynamics.enabled(), (2, 1))
    careless = replace(shield, safe_actions=shield.winning_region[:, None] & enabled)
    assert "can leave the region: action 1 (ann=1) in" in str(verify(careless))
    assert "action 1 (ann=1) in" in str(diff(shield, careless))
    report = simulate(shield, spec, Miners(), episodes=30, max_steps=30)
    assert report.ok
    assert "First violation, unshielded: ann=1, bob=1 in" in str(report)
    assert simulate(shield, spec, Miners(), policy=lambda seen: {"ann": seen["ann"]}, episodes=2).ok
    assert verify("a.h5", spec, Miners()).ok
    with pytest.raises(LosingStateError, match="against blue="):
        synthesize(CRASH | {"coalition": "red"}, Robots(2, ("red", "blue", "grey")))


def test_pettingzoo_is_imported_only_by_those_who_use_it(folder):
    program = (
        "import sys, shieldc, shieldc_runtime; shieldc.synthesize(sys.argv[1], probe_steps=9); "
        "from shieldc_runtime import *; print('pettingzoo' in sys.modules)"
    )
    assert python("-c", program, SPECS / "courier.yaml").stdout == "False\n"


def test_a_parallel_game_shown_as_turn_based_is_told_to_come_as_it_is():
    with pytest.raises(SpecError, match="Give the parallel game itself"):
        synthesize(SPECS / "teams/robots.yaml", parallel_to_aec(Robots()))


class Knockout(AECEnv):
    """The first of three players is out after its move. Action 2 is never legal."""

    metadata, render_mode = {"name": "knockout"}, None
    possible_agents = ("a", "b", "c")

    def action_space(self, agent):
        return Discrete(3)

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def observe(self, agent):
        return {"action_mask": np.array([1, 1, 0], np.int8) * (agent == self.agent_selection)}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "a"
        self.moves, self.cheated = 0, False
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.moves, self.cheated = self.moves + 1, self.cheated or action == 2
        self.terminations = {agent: agent == "a" or self.moves == 3 for agent in self.agents}
        following = (self.agents.index(self.agent_selection) + 1) % len(self.agents)
        self.agent_selection = self.agents[following]
        return self._deads_step_first()


def test_after_a_player_is_out_the_next_has_its_own_mask():
    state = {"moves": "env.moves", "cheated": "env.cheated"}
    spec = {"state": state, "ltl": "G(cheated == 0)", "coalition": ["b"]}
    env = CoalitionLTLShield(Knockout(), synthesize(spec, Knockout(), probe_steps=50))
    env.reset()
    observations, *_, infos = env.step({"a": 0})
    assert observations["b"]["action_mask"].tolist() == [1, 1, 0]
    assert infos["b"]["env_action_mask"].tolist() == [1, 1, 0]


def test_a_first_mask_that_only_reset_gives_is_checked():
    class Handicapped(Miners):
        def reset(self, seed=None, options=None):
            observations, _ = super().reset(seed)
            return observations, {agent: {"action_mask": options} for agent in observations}

    env = CoalitionLTLShield(Handicapped(), synthesize(MINE, Handicapped(), probe_steps=500))
    env.reset()
    with pytest.raises(ModelMismatchError, match="other actions are legal"):
        env.reset(options=[0, 1])
