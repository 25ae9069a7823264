criterion: average
start: top
transitions:
  top:
    gamble: {tick: 0.25, rest: 0.5, top: 0.25}
    quit: {to: rest, reward: 50}
  tick:
    go: {to: tock, reward: 6}
  tock:
    go: tick
  rest:
    stay: {to: rest, reward: 1}
