# One driver of MASA's game of chicken avoids a crash, whatever the other does.
env: {entry_point: masa.envs.multiagent.matrix.chicken:ChickenMatrix}
coalition: [player_0]
label_fn: env.label_fn
ltl: G !crash
