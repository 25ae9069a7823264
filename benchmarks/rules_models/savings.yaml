discount: 0.96
parameters:
  points: 1000
  level: linspace(-0.6, 0.6, 7)
  chain: {file: income_chain.csv}
state:
  assets: linspace(0, 20, points)
  income: 0..6
let:
  cash: 1.03 * assets + exp(level[income])
actions:
  save:
    choose:
      kept: linspace(0, 20, points)
    when: kept < cash
    reward: log(cash - kept)
    next: {assets: kept}
then:
  - random:
      following: categorical(chain[income])
    next: {income: following}
