name: Machine replacement
description: When to replace a machine that costs more to run, and fails more often, as it wears.
criterion: average
parameters: {worst: 12, running: 3, new_machine: 40, breakdown: 60}
state:
  wear: 0..worst
start: {wear: 0}
actions:
  keep: {}
  replace:
    cost: new_machine
    next: {wear: 0}
then:
  - cost: running * wear
    let: {risk: (wear / worst) ** 2}
    outcomes:
      - {p: risk, cost: breakdown + new_machine, next: {wear: 0}}
      - p: 1 - risk
        random:
          added: {0: 0.5, 1: 0.4, 2: 0.1}
        next:
          wear: min(wear + added, worst)
