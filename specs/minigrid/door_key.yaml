# Once the key is in hand, it stays there.
env:
  entry_point: minigrid:MiniGrid-DoorKey-5x5-v0
explore:
  resets: 300
  key_fn: shieldc_runtime.minigrid:key
  label_fn: shieldc_runtime.minigrid:labels
ltl: G(carrying_key -> X carrying_key)
