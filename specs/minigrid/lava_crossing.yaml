# Never step into lava. 1,000 resets find all 42 layouts.
env:
  entry_point: minigrid:MiniGrid-LavaCrossingS9N1-v0
explore:
  resets: 1000
  key_fn: shieldc_runtime.minigrid:key
  label_fn: shieldc_runtime.minigrid:labels
ltl: G !lava
