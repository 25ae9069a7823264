discount: 1
parameters: {p: 0.4, goal: 10, purse: 3}
state: {money: 0..goal}
start: {money: purse}
terminal: money == 0 or money == goal
actions:
  bet:
    outcomes:
      - {p: p, reward: 1, next: {money: money + 1}}
      - {p: 1 - p, reward: -1, next: {money: money - 1}}
