name: The 4x3 world
description: A slippery walk to +1, past a pit worth -1 (Russell and Norvig, 3rd edition, chapter 17).
discount: 1
parameters: {living: -0.04}
grid:
  map: |
    . . . G
    . # . P
    S . . .
  reward: living
  slip: 0.2
  cells:
    G: {reward: 1, terminal: true}
    P: {reward: -1, terminal: true}
