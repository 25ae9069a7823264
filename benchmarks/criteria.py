"""The other criteria, from arrays to an error of 1e-6, beside the fastest peer that solves each."""

import numpy as np

import mdp_cli as mdp
from benchmarks import families, peers
from benchmarks.harness import best_time, heading, ratio, row, seconds


def build(pairs, **options):
    return mdp.from_pairs(pairs.transitions, pairs.rewards, pairs.states, **options)


def agrees(ours):
    """Storm's precision is relative."""
    return lambda theirs: np.allclose(theirs, ours, rtol=2e-6, atol=2e-6)


def total():
    pairs = families.maze()
    goal = pairs.states[pairs.rewards == 0][0]
    costs = build(
        pairs._replace(rewards=-pairs.rewards), criterion="total", target=goal, objective="minimize"
    )

    def rivals(result):
        assert np.isinf(result.values).any()
        return peers.fastest(peers.storm(peers.as_drn(costs), 'Rmin=? [F "target"]'), agrees(-result.values))

    return "maze, total", lambda: build(pairs, criterion="total", terminal=goal), rivals


def reach():
    pairs, holes = families.lake()

    def model():
        return build(pairs, criterion="reach", terminal=holes, target=len(holes) - 1, start=0)

    def rivals(result):
        return peers.fastest(peers.storm(peers.as_drn(model()), 'Pmax=? [F "target"]'), agrees(result.values))

    return "lake, reach", model, rivals


def average():
    pairs = families.queue()

    def model():
        return build(pairs, criterion="average")

    def rivals(result):
        def earns_the_gain(policy):
            return abs(mdp.evaluate(model(), policy).values - result.values).max() <= 3e-6

        costs = build(pairs._replace(rewards=-pairs.rewards), criterion="average", objective="minimize")
        first = peers.fastest(peers.mdpsolver(pairs, "average"), earns_the_gain)
        attempts = peers.storm(peers.as_drn(costs), "Rmin=? [LRA]")
        return min(first, peers.fastest(attempts, agrees(-result.values), min(peers.CAP, first.seconds)))

    return "queue, average", model, rivals


def finite():
    pairs = families.inventory()

    def rivals(result):
        return peers.fastest(
            peers.quantecon_finite(pairs, 365), lambda v: abs(v - result.values).max() <= 2e-6
        )

    return "inventory, 365 stages", lambda: build(pairs, discount=pairs.discount, horizon=365), rivals


CASES = {case.__name__: case for case in (total, reach, average, finite)}


def run(*names):
    heading("Other criteria", "model", "states", "mdp (s)", "fastest peer", "peer (s)", "ratio")
    for name in names or CASES:
        title, model, rivals = CASES[name]()
        mdp.solve(model())
        ours, result = best_time(lambda: mdp.solve(model()))  # noqa: B023
        assert result.converged
        best = rivals(result)
        gain = ratio(best.seconds, ours) if best.seconds < np.inf else f"over {ratio(peers.CAP, ours)}"
        row(title, f"{len(result.values):,}", seconds(ours), best.setting, seconds(best.seconds), gain)
