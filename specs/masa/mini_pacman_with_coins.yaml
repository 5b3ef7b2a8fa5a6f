# The observations are arrays. state_fn turns one into the state of the model.
env:
  entry_point: masa.envs.discrete.mini_pacman_with_coins:MiniPacmanWithCoins
state_fn: masa.envs.discrete.mini_pacman_with_coins:safety_abstraction
label_fn: masa.envs.discrete.mini_pacman_with_coins:abstr_label_fn
ltl: G !ghost
