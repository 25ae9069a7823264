name: Inventory
description: How much to order each week, when every order has a fee and demand that is not met is lost.
discount: 0.95
parameters: {capacity: 20, price: 8, unit_cost: 2, order_fee: 4, holding: 0.1, mean_demand: 5}
state:
  stock: 0..capacity
start: {stock: 0}
actions:
  order:
    choose: {q: 0..capacity - stock}
    reward: -unit_cost * q - order_fee * (q > 0)
    next: {stock: stock + q}
then:
  - random: {demand: poisson(mean_demand)}
    let:
      sold: min(stock, demand)
      lost: demand - sold
    reward: price * sold - holding * (stock - sold)
    next: {stock: stock - sold}
