env:
  entry_point: masa.envs.tabular.colour_bomb_grid_world:ColourBombGridWorld
  kwargs: {slip_prob: 0}
label_fn: masa.envs.tabular.colour_bomb_grid_world:label_fn
dfa:
  states: [safe, exploded]
  initial: safe
  accepting: [exploded]
  transitions:
    - {from: safe, to: exploded, when: bomb}
