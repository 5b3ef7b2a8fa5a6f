# Two robots never meet on one cell. The shield controls both.
env: {entry_point: robots.py:Robots}
state:
  red: env.at[red]
  blue: env.at[blue]
labels:
  crash: {info: crash}
ltl: G !crash
