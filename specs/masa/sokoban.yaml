# Sokoban has no table, so its model is found by search. A box in a corner is stuck for good.
env:
  entry_point: masa.envs.discrete.sokoban:Sokoban
explore: {}
label_fn: masa.envs.discrete.sokoban:label_fn
ltl: G !box_corner
