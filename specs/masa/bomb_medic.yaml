# After a bomb, spend two steps in a row on a medic, starting within ten steps.
env:
  entry_point: masa.envs.tabular.colour_bomb_grid_world_v2:ColourBombGridWorldV2
  kwargs: {slip_prob: 0}
label_fn: masa.envs.tabular.colour_bomb_grid_world_v2:label_fn
ltl: G(bomb -> F[1:10] (medic & X medic))
