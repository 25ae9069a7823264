description: A store of two goods, with ten million states and ten transitions from each.
discount: 0.9
parameters: {top: 3162}
state: {a: 0..top, b: 0..top}
cost: 0.001 * (a + b)
actions:
  restock:
    choose:
      good: [first, second]
    let:
      more_a: min(a + 2 * (good == first), top)
      more_b: min(b + 2 * (good == second), top)
    next: {a: more_a, b: more_b}
    outcomes:
      - {p: 0.1}
      - {p: 0.3, when: a > 0, reward: 3, next: {a: a - 1}}
      - {p: 0.3, when: b > 0, reward: 2, next: {b: b - 1}}
      - {p: 0.2, when: a > 0 and b > 0, reward: 4, next: {a: a - 1, b: b - 1}}
      - {p: 0.1, when: a > 2, reward: 8, next: {a: a - 3}}
