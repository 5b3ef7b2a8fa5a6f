"""A simulator in a file of its own, which other processes do not have on their path."""

SIMULATOR = """
import gymnasium as gym

class Torus(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
    def reset(self, *, seed=None, options=None):
        self.at = [0, 0]
        return 0, {}
    def step(self, action):
        assert id(action)  # so that it must be replayed
        self.at[action] = (self.at[action] + 1) % 25
        return 0, 0, False, False, {}

def key(env):
    return tuple(env.at)

def labels(env):
    return ["rock"] * (env.at == [7, 7])
"""
SPEC = """
env: {entry_point: "torus.py:Torus"}
explore: {key_fn: "torus:key", label_fn: "torus.py:labels"}
ltl: G !rock
"""


def write(folder, is_random=False):
    slipping = "+ 1 + int(self.np_random.random() < 0.1))" if is_random else "+ 1)"
    (folder / "torus.py").write_text(SIMULATOR.replace("+ 1)", slipping))
    (folder / "torus.yaml").write_text(SPEC)
