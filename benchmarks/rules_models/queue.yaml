discount: 0.9995
parameters: {top: 299, arrival: 1, service: 0.9, extra: 0.6, total: arrival + 2 * service + extra}
state: {a: 0..top, b: 0..top}
reward: -0.01 * (a + 1.5 * b) / total
actions:
  help:
    choose: {at: 0..1}
    outcomes:
      - {p: arrival / total, when: a < top, next: {a: a + 1}}
      - {p: (service + extra * (at == 0)) / total, when: a > 0 and b < top, next: {a: a - 1, b: b + 1}}
      - {p: (service + extra * (at == 1)) / total, when: b > 0, next: {b: b - 1}}
