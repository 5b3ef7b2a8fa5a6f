# No policy is certain to cross the slippery bridge.
env:
  entry_point: masa.envs.tabular.bridge_crossing:BridgeCrossing
label_fn: masa.envs.tabular.bridge_crossing:label_fn
ltl: G !lava
risk: 0.01
