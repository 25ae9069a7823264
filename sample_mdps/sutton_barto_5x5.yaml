name: The 5x5 grid
description: Two cells pay to be left, and throw you across the map (Sutton and Barto, examples 3.5 and 3.8).
discount: 0.9
grid:
  map: |
    . A . B .
    . . . . .
    . . . b .
    . . . . .
    . a . . .
  bump: -1
  cells:
    A: {jump: a, leave: 10}
    B: {jump: b, leave: 5}
