# Several properties, enforced together. Messages name the one that fails.
env:
  entry_point: water_tank.py:WaterTank
  kwargs: {capacity: 20}
label_fn: env.labels
labels:
  open: {actions: 1}
properties:
  level: {ltl: G !(dry | overflow)}
  valve_rests: {ltl: "G(open & X !open -> G[2:3] !open)"}
  pump_duty:
    frequency: {unsafe: open, alpha: 3/4, burst: 3}
