env:
  entry_point: masa.envs.tabular.mini_pacman:MiniPacman
label_fn: masa.envs.tabular.mini_pacman:label_fn
dfa:
  states: [alive, caught]
  initial: alive
  accepting: [caught]
  transitions:
    - {from: alive, to: caught, when: ghost}
