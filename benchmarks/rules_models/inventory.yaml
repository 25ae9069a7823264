discount: 0.995
parameters: {capacity: 2000, largest_order: 100, mean: 25}
state:
  stock: 0..capacity
actions:
  order:
    choose:
      q: 0..min(largest_order, capacity - stock)
    reward: -3 * q - 40 * (q > 0)
    next: {stock: stock + q}
then:
  - random: {demand: poisson(mean)}
    let:
      left: max(stock - demand, 0)
    reward: 8 * (stock - left) - 0.05 * left
    next: {stock: left}
