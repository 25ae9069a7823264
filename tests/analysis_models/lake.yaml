discount: 0.95
grid:
  map: |
    S . . .
    . # . H
    . . . G
  step: -0.1
  slip: 0.2
  cells:
    G: {reward: 1, terminal: true}
    H: {reward: -1, terminal: true}
