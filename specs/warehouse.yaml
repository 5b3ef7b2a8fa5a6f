# Demand has no upper bound, so no policy is certain to serve everyone. This bounds the chance.
env: {entry_point: warehouse.py:Warehouse}
state:
  stock: env.stock
  day: env.day
labels:
  sold_out: {info: unserved}
ltl: G !sold_out & G(day == 5 -> stock >= 6)
risk: 0.01
horizon: 28
