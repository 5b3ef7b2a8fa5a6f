# Never step into lava, wherever the gap is.
env:
  entry_point: minigrid:MiniGrid-LavaGapS7-v0
explore:
  resets: 200
  key_fn: shieldc_runtime.minigrid:key
  label_fn: shieldc_runtime.minigrid:labels
ltl: G !lava
