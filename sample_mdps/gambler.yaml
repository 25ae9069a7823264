name: Gambler
description: How to bet on an unfair coin for the best chance of reaching a goal (Sutton and Barto, example 4.3).
criterion: reach
parameters: {win: 0.4, goal: 100}
state:
  money: 0..goal
start: {money: goal // 2}
target: money == goal
terminal: money == 0
actions:
  bet:
    choose:
      stake: 1..min(money, goal - money)
    outcomes:
      - {p: win, next: {money: money + stake}}
      - {p: 1 - win, next: {money: money - stake}}
