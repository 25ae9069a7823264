name: Selling a house
description: One offer comes each week, and after four weeks an agent takes the house for 200.
horizon: 4
start: {low: 0.3, fair: 0.5, high: 0.2}
terminal: sold
transitions:
  low:
    accept: {to: sold, reward: 220}
    decline: &next_offer {low: 0.3, fair: 0.5, high: 0.2}
  fair:
    accept: {to: sold, reward: 250}
    decline: *next_offer
  high:
    accept: {to: sold, reward: 300}
    decline: *next_offer
final: {low: 200, fair: 200, high: 200}
