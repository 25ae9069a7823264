name: Gridworld
description: Two rows of three cells. Walk from S to the goal G, which is worth 1.
discount: 0.9
grid:
  map: |
    . . G
    S . .
  cells:
    G: {reward: 1, terminal: true}
