name: Jack's car rental
description: How many cars to move overnight between two lots (Sutton and Barto, example 4.2).
discount: 0.9
parameters: {room: 20, most_moved: 5, rental: 10, move_cost: 2}
state:
  first: 0..room
  second: 0..room
actions:
  move:                        # from the first lot to the second; a car with no room is sent away
    choose:
      cars: -min(second, most_moved)..min(first, most_moved)
    reward: -move_cost * abs(cars)
    next:
      first: min(first - cars, room)
      second: min(second + cars, room)
then:
  - random: {requests: poisson(3)}
    let:
      rented: min(requests, first)
    reward: rental * rented
    next: {first: first - rented}
  - random: {requests: poisson(4)}
    let:
      rented: min(requests, second)
    reward: rental * rented
    next: {second: second - rented}
  - random: {returns: poisson(3)}
    next:
      first: min(first + returns, room)
  - random: {returns: poisson(2)}
    next:
      second: min(second + returns, room)
