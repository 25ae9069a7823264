name: Windy gridworld
description: Wind lifts each move by the number in the cell that it leaves (Sutton and Barto, example 6.5).
discount: 1
grid:
  map: |
    . . . 1 1 1 2 2 1 .
    . . . 1 1 1 2 2 1 .
    . . . 1 1 1 2 2 1 .
    S . . 1 1 1 2 G 1 .
    . . . 1 1 1 2 2 1 .
    . . . 1 1 1 2 2 1 .
    . . . 1 1 1 2 2 1 .
  step: -1
  moves: 4   # 8 allows diagonal moves
  cells:
    1: {push: [-1, 0]}
    2: {push: [-2, 0]}
    G: {terminal: true}
