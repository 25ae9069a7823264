discount: 0.99
parameters: {oldest: 999999, fire: 0.1}
state:
  age: 0..oldest
actions:
  wait:
    reward: 4 * (age == oldest)
    outcomes:
      - {p: fire, next: {age: 0}}
      - {p: 1 - fire, next: {age: "min(age + 1, oldest)"}}
  cut:
    reward: 2 if age == oldest else age > 0
    next: {age: 0}
