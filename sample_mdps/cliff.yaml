name: Cliff walking
description: The shortest way runs along a cliff, and a fall leads back to the start (Sutton and Barto, example 6.6).
discount: 1
parameters: {slip: 0}
grid:
  map: |
    . . . . . . . . . . . .
    . . . . . . . . . . . .
    . . . . . . . . . . . .
    S C C C C C C C C C C G
  step: -1
  slip: slip
  cells:
    C: {enter: -100, send: S}
    G: {terminal: true}
