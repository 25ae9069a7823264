name: Recycling robot
description: A robot that collects cans weighs searching against a flat battery (Sutton and Barto, example 3.3).
discount: 0.9
parameters: {alpha: 0.8, beta: 0.6, found: 3, brought: 1, rescue: -3}
start: high
transitions:
  high:
    search:
      - {to: high, p: alpha, reward: found}
      - {to: low, p: 1 - alpha, reward: found}
    wait: {to: high, reward: brought}
  low:
    search:
      - {to: low, p: beta, reward: found}
      - {to: high, p: 1 - beta, reward: rescue}   # it ran flat, and was carried to the charger
    wait: {to: low, reward: brought}
    recharge: high
