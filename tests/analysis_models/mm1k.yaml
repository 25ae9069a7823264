time: continuous
criterion: average
parameters: {arrival: 2, service: 3, room: 8}
state: {jobs: 0..room}
start: {jobs: 0}
labels: {full: jobs == room}
cost: jobs
actions:
  serve:
    outcomes:
      - {when: jobs > 0, rate: service, next: {jobs: jobs - 1}}
events:
  - {when: jobs < room, rate: arrival, next: {jobs: jobs + 1}}
