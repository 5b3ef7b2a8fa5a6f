env: {entry_point: drone.py:Drone}
state: {distance: env.distance, battery: env.battery}
ltl: G(battery > 0)
