name: The 4x4 grid
description: Each move costs 1 until a corner is reached. Try --policy uniform (Sutton and Barto, example 4.1).
discount: 1
grid:
  map: |
    T . . .
    . . . .
    . . . .
    . . . T
  step: -1
  cells:
    T: {terminal: true}
