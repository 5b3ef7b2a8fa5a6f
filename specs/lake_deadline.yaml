# Reach the goal of the dry lake within 8 steps. Ending in a hole does not meet the deadline.
env:
  entry_point: FrozenLake-v1
  kwargs: {is_slippery: false}
labels:
  goal: {tiles: G}
ltl: F[0:8] goal
