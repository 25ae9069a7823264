name: Forest
description: When to cut a stand of trees that a fire may take first. An old stand also pays as a habitat.
discount: 0.96
parameters: {oldest: 19, fire: 0.1, habitat: 4, old_timber: 2}
state:
  age: 0..oldest
start: {age: 0}
actions:
  wait:
    reward: habitat * (age == oldest)
    outcomes:
      - p: fire
        next: {age: 0}
      - p: 1 - fire
        next:
          age: min(age + 1, oldest)
  cut:
    reward: old_timber if age == oldest else min(age, 1)
    next: {age: 0}
