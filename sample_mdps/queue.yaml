name: Admission to a queue
description: When to turn jobs away from one server, in continuous time. Each job pays a fee, and waiting costs.
time: continuous
criterion: average
parameters: {arrival: 3, service: 4, fee: 12, waiting: 2, room: 25}
state:
  jobs: 0..room
start: {jobs: 0}
labels: {idle: jobs == 0}
cost: waiting * jobs
actions:
  admit:
    when: jobs < room
    outcomes:
      - {rate: arrival, reward: fee, next: {jobs: jobs + 1}}
  refuse: {}
events:
  - {when: jobs > 0, rate: service, next: {jobs: jobs - 1}}
