# At zero risk the slippery 4x4 lake is won only by never finishing. This risk opens the way.
env:
  entry_point: FrozenLake-v1
labels:
  hole: {tiles: H}
ltl: G !hole
risk: 0.2
