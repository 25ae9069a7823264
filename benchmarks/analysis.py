"""simulate, analyze, sweep and plots."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mdp_cli as mdp
from benchmarks import families
from benchmarks.harness import MDP, best_time, heading, process_time, ratio, row, seconds
from mdp_cli import samples

INVENTORY = """
discount: 0.995
parameters: {capacity: 1000, fee: 40}
state: {stock: 0..capacity}
start: {stock: 0}
actions:
  order:
    choose: {q: "0..min(100, capacity - stock)"}
    reward: -3 * q - fee * (q > 0)
    next: {stock: stock + q}
then:
  - random: {demand: poisson(25)}
    let: {sold: "min(stock, demand)"}
    reward: 8 * sold - 0.05 * (stock - sold)
    next: {stock: stock - sold}
"""
TANDEM = """
time: continuous
discount_rate: 0.002
parameters: {room: 100, arrival: 1}
state: {a: 0..room, b: 0..room}
start: {a: 0, b: 0}
cost: a + 1.5 * b
actions:
  first: {outcomes: [{when: a > 0 and b < room, rate: 0.6, next: {a: a - 1, b: b + 1}}]}
  second: {outcomes: [{when: b > 0, rate: 0.6, next: {b: b - 1}}]}
events:
  - {when: a < room, rate: arrival, next: {a: a + 1}}
  - {when: a > 0 and b < room, rate: 0.9, next: {a: a - 1, b: b + 1}}
  - {when: b > 0, rate: 0.9, next: {b: b - 1}}
"""


def model_of(pairs):
    return mdp.from_pairs(pairs.transitions, pairs.rewards, pairs.states, discount=pairs.discount, start=0)


def grid_text(side):
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.15, "#", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    rows = "".join(f"    {''.join(line)}\n" for line in cells)
    return "discount: 0.99\ngrid:\n  step: -1\n  slip: 0.2\n  cells: {G: {terminal: true}}\n  map: |\n" + rows


def policy_rows(pairs, result):
    return np.searchsorted(pairs.states, np.arange(len(result.values))) + result.policy


def numpy_returns(pairs, result, episodes, steps):
    """All episodes advance together, with one search of the cumulative probabilities per step."""
    chosen, rng = policy_rows(pairs, result), np.random.default_rng(0)
    chain, rewards = pairs.transitions[chosen], pairs.rewards[chosen]
    cumulative = np.cumsum(chain.data)
    states, returns = np.zeros(episodes, int), np.zeros(episodes)
    for step in range(steps):
        returns += pairs.discount**step * rewards[states]
        entries = np.searchsorted(cumulative, states + rng.random(episodes))
        states = chain.indices[np.minimum(entries, chain.indptr[states + 1] - 1)]
    return returns


def simulations():
    heading("simulate: million steps a second", "model", "episodes x steps", "mdp", "NumPy loop", "gain")
    for name, pairs in (
        ("garnet, 1,000 states", families.garnet(1000)),
        ("queue, 2,500 states", families.queue(50)),
        ("inventory, 501 states", families.inventory(500)),
    ):
        result = mdp.solve(model_of(pairs))
        for episodes, steps in ((5000, 2000), (100, 100_000)):
            play = partial(mdp.simulate, result.model, result, episodes=episodes, steps=steps)
            ours, found = best_time(play)
            theirs, returns = best_time(partial(numpy_returns, pairs, result, episodes, steps), 1)
            assert abs(found.mean - returns.mean()) < 7 * returns.std() / episodes**0.5
            speeds = (f"{episodes * steps / time / 1e6:.1f}" for time in (ours, theirs))
            row(name, f"{episodes:,} x {steps:,}", *speeds, ratio(theirs, ours))


def analyses():
    titles = "solve", "analyze alone", "solve and analyze", "times solve", "bound on the shares"
    heading("analyze: seconds", "model", *titles)
    for family in (families.queue, families.cube):
        pairs = family()
        model = model_of(pairs)
        solving, result = best_time(partial(mdp.solve, model))
        alone, _ = best_time(partial(mdp.analyze, model, result))
        both, found = best_time(partial(mdp.analyze, model))
        chain = pairs.transitions[policy_rows(pairs, result)]
        assert found.converged and abs(found.shares @ chain - found.shares).sum() < 1e-8
        times = map(seconds, (solving, alone, both))
        row(family.__name__, *times, ratio(both, solving), f"{found.error_bound:.0e}")


def separately(file, name, values):
    options = ({name: value} if name == "discount" else {"parameters": {name: value}} for value in values)
    return [mdp.solve(mdp.load(file, **given)).start_value for given in options]


def sweeps(files):
    heading("sweep of 20 points: seconds", "model", "varied", "sweep", "separate solves", "gain")
    for model, name, first, last in (
        ("inventory, 21 states", "order_fee", 0, 19),
        ("inventory", "fee", 10, 105),
        ("inventory", "capacity", 500, 1450),
        ("inventory", "discount", 0.9, 0.995),
        ("two queues", "arrival", 0.7, 1.1),
        ("grid, 100x100", "discount", 0.9, 0.995),
    ):
        values = np.linspace(first, last, 20).tolist()
        ours, found = best_time(partial(mdp.sweep, files[model], {name: values}), 3, 3)
        theirs, expected = best_time(partial(separately, files[model], name, values), 3, 3)
        assert np.allclose(found.values, expected, rtol=0, atol=2e-6)
        row(model, name, seconds(ours), seconds(theirs), ratio(theirs, ours))


def plots(files, folder):
    heading("plot of a result: seconds", "model", "states", "PNG", "SVG", "PDF")
    models = {name: mdp.load(file) for name, file in files.items()} | {"forest": model_of(families.forest())}
    for name, model in models.items():
        result = mdp.solve(model)
        jobs = (partial(mdp.plot, result, folder / f"plot.{kind}") for kind in ("png", "svg", "pdf"))
        row(name, f"{len(model.states):,}", *(seconds(best_time(job, 2)[0]) for job in jobs))


def commands(files, folder):
    jobs = {
        "solve": ["solve"],
        "explain": ["explain", "--state"],
        "simulate, 1,000 episodes": ["simulate", "--episodes", "1000"],
        "analyze": ["analyze"],
        "solve --plot": ["solve", "--plot", folder / "plot.png"],
    }
    heading("whole commands: seconds", "model", *jobs)
    for name in ("grid, 5x5", "inventory", "two queues", "grid, 500x500"):
        first = mdp.load(files[name]).states[0]
        lines = ([MDP, *job, *[first] * ("--state" in job), files[name]] for job in jobs.values())
        row(name, *(seconds(process_time(line, 2)[0]) for line in lines))


def run():
    texts = {"inventory": INVENTORY, "two queues": TANDEM}
    texts |= {f"grid, {side}x{side}": grid_text(side) for side in (5, 20, 100, 500)}
    simulations()
    analyses()
    with tempfile.TemporaryDirectory() as name:
        files = {model: Path(name, f"{number}.yaml") for number, model in enumerate(texts)}
        for model, file in files.items():
            file.write_text(texts[model])
        sweeps(files | {"inventory, 21 states": samples.FOLDER / "inventory.yaml"})
        plots(files, Path(name))
        commands(files, Path(name))
