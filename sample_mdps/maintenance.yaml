name: Pump maintenance
description: The lowest long-run cost per week of a pump that wears, as a table of rows.
criterion: average
objective: minimize
start: good
transitions:
  # state, action, next, probability, cost
  - [good, run, good, 0.9, 0]
  - [good, run, worn, 0.1, 0]
  - [worn, run, worn, 0.7, 2]
  - [worn, run, failed, 0.3, 2]
  - [worn, service, good, 1, 11]
  - [failed, replace, good, 1, 40]
