discount: 0.999
parameters: {top: 59, arrival: 1, service: 0.9, extra: 0.9, total: arrival + 3 * service + extra}
state: {a: 0..top, b: 0..top, c: 0..top}
reward: -0.01 * (a + 1.5 * b + 2 * c) / total
actions:
  help:
    choose: {at: 0..2}
    outcomes:
      - {p: arrival / total, when: a < top, next: {a: a + 1}}
      - {p: (service + extra * (at == 0)) / total, when: a > 0 and b < top, next: {a: a - 1, b: b + 1}}
      - {p: (service + extra * (at == 1)) / total, when: b > 0 and c < top, next: {b: b - 1, c: c + 1}}
      - {p: (service + extra * (at == 2)) / total, when: c > 0, next: {c: c - 1}}
