# This Taxi's table leaves out the passenger's change of mind. Exploring finds it.
env:
  entry_point: Taxi-v4
  kwargs: {fickle_passenger: true}
state:
  taxi: env.s
  fickle: env.fickle_step
labels:
  illegal: {reward: -10}
ltl: G !illegal
