# No illegal pick-up or drop-off, and no U-turn: the monitor remembers the last move.
env:
  entry_point: Taxi-v4
labels:
  illegal: {reward: -10}
  vertical: {actions: [0, 1]}
  south: {actions: 0}
  north: {actions: 1}
dfa:
  states: [level, southbound, northbound, violated]
  initial: level
  accepting: [violated]
  transitions:
    - {from: level, to: violated, when: illegal}
    - {from: level, to: southbound, when: south}
    - {from: level, to: northbound, when: north}
    - {from: southbound, to: violated, when: illegal | north}
    - {from: southbound, to: level, when: not vertical and not illegal}
    - {from: northbound, to: violated, when: illegal | south}
    - {from: northbound, to: level, when: not vertical and not illegal}
