description: A policy for the gridworld, with one wasteful move.
model: gridworld.yaml
policy: |
  → → .
  ↑ ↑ ←
