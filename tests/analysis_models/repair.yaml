time: continuous
discount_rate: 0.2
state: {wear: 0..3}
start: {wear: 0}
terminal: wear == 3
reward: 4 - 2 * wear
actions:
  run: {}
  mend:
    when: wear > 0
    reward: -1
    outcomes:
      - {rate: 2.5, reward: -0.5, next: {wear: wear - 1}}
events:
  - {rate: 0.7, next: {wear: wear + 1}}
