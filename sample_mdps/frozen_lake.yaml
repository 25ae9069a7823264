name: Frozen lake
description: The best chance of crossing slippery ice without falling into a hole (the 4x4 map of Gymnasium).
criterion: reach
target: G
grid:
  map: |
    S . . .
    . H . H
    . . . H
    H . . G
  slip: 2/3
  cells:
    H: {terminal: true}
    G: {terminal: true}
