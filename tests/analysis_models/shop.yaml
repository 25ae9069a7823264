discount: 0.9
parameters: {capacity: 6, fee: 3}
state: {stock: 0..capacity}
start: {stock: 0}
reward: -0.2 * stock
labels: {empty: stock == 0}
actions:
  wait: {}
  order:
    choose: {q: 1..capacity - stock}
    reward: -2 * q - fee
    next: {stock: stock + q}
then:
  - random: {demand: binomial(4, 0.5)}
    let: {sold: "min(stock, demand)", wanted: demand}
    reward: 5 * sold
    next: {stock: stock - sold}
