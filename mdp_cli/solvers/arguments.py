"""Checks what callers pass to `solve` and `evaluate`, and puts it in the solvers' terms."""

import math
import time
from typing import Any

import numpy as np

from mdp_cli.engine.methods import EVALUATING, SOLVING
from mdp_cli.errors import InputError, did_you_mean
from mdp_cli.model import Model
from mdp_cli.policy import AnyPolicy, Policy
from mdp_cli.result import Result
from mdp_cli.solvers.run import Limits, Run
from mdp_cli.solvers.solution import NO_GUESS, Guess

MOST_TRACED = 1000
_ONLY = {"a horizon": ("auto", "vi"), "the average criterion": ("auto", "vi", "pi", "direct", "iterative")}


def make_run(
    model: Model,
    evaluating: bool,
    method: str,
    tolerance: float | None,
    max_iterations: int | None,
    time_limit: float | None,
    trace: Any,
) -> Run:
    known = list(EVALUATING if evaluating else SOLVING)
    if method not in known:
        raise InputError(f"unknown method '{method}'", hint=did_you_mean(method, known))
    kind = "a horizon" if model.settings.horizon is not None else f"the {model.settings.criterion} criterion"
    if method not in _ONLY.get(kind, known):
        fitting = ", ".join(name for name in known if name in _ONLY[kind])
        raise InputError(f"the method '{method}' does not apply with {kind}", hint=f"Use one of: {fitting}.")
    for name, number in (
        ("tolerance", tolerance),
        ("iteration limit", max_iterations),
        ("time limit", time_limit),
    ):
        if number is not None and not number > 0:
            raise InputError(f"the {name} must be more than 0, not {number}")
    traced = None
    if trace is not False and trace is not None:
        traced = np.arange(min(len(model.states), MOST_TRACED)) if trace is True else np.asarray(trace)
    limits = Limits(math.inf if time_limit is None else time.monotonic() + time_limit)
    return Run(method, evaluating, tolerance, max_iterations, limits, traced)


def as_policy(model: Model, policy: Any) -> AnyPolicy:
    """A list, by stage, only for a model with a horizon."""
    horizon = model.settings.horizon
    if isinstance(policy, Result):
        policy = _policy_of(policy, model)
    if not (isinstance(policy, list | tuple) and policy and _is_by_stage(policy)):
        return _as_rule(model, policy)
    if len(policy) != horizon:
        decisions = "no horizon" if horizon is None else f"a horizon of {horizon:,}"
        raise InputError(f"the policy has {len(policy):,} stages, but the model has {decisions}")
    return [_as_rule(model, rule) for rule in policy]


def _is_by_stage(policy: Any) -> bool:
    first = policy[0]
    return isinstance(first, Policy) or (
        isinstance(first, np.ndarray) and (first.ndim > 1 or first.dtype.kind in "iu")
    )


def _policy_of(result: Result, model: Model) -> Any:
    """Through actions, since the result may be that of another model with the same states."""
    source = result.model
    if source.settings.horizon is None or not model.settings.horizon:
        return result.rule if source.process is model.process else result.policy
    if result.given is not None:
        return result.given if source.process is model.process else result.policy
    stages = result.stages()
    assert stages is not None and stages.choices is not None
    return [source.actions_of(choices, np.arange(len(choices))) for choices in stages.choices]


def _as_rule(model: Model, policy: Any) -> Policy:
    if isinstance(policy, Policy):
        count = len(policy.choices) if policy.offsets is None else len(policy.offsets) - 1
        states = (
            np.arange(count)
            if policy.offsets is None
            else np.repeat(np.arange(count), np.diff(policy.offsets))
        )
        offsets = model.process.offsets
        if count != len(model.states) or np.any(
            (policy.choices < offsets[states]) | (policy.choices >= offsets[states + 1])
        ):
            raise InputError("the policy was made for another model", hint="Load it again for this one.")
        return policy
    if isinstance(policy, str) and policy == "uniform":
        return Policy.uniform(model)
    try:
        array = np.asarray(policy)
    except ValueError:
        array = np.array(None)
    if array.ndim == 2 and array.dtype.kind in "fiub":
        return Policy.from_probabilities(model, array.astype(float))
    if array.ndim == 1 and (
        array.dtype.kind in "iu" or (array.dtype.kind == "f" and np.all(array == np.rint(array)))
    ):
        return Policy.from_actions(model, array)
    hint = "Give an action per state, a (states, actions) array, 'uniform', a result, or a loaded policy."
    raise InputError("this is not a policy", hint=hint)


def as_guess(model: Model, initial: Any) -> Guess:
    if initial is None:
        return NO_GUESS
    if model.settings.horizon is not None:
        hint = "Backward induction starts from the final amounts: set 'final' instead."
        raise InputError("initial values do not apply with a horizon", hint=hint)
    policy = None
    if isinstance(initial, Policy):
        return NO_GUESS if initial.is_random else Guess(policy=_as_rule(model, initial).choices)
    if isinstance(initial, Result):
        if initial.model.process is model.process and not initial.rule.is_random:
            policy = initial.rule.choices
        initial = (
            initial.values
            if initial.bias is None or model.settings.criterion != "average"
            else initial.bias * model.rate
        )
    values = np.asarray(initial, float)
    if values.shape != (len(model.states),):
        raise InputError(
            f"the initial values have shape {values.shape}, but the model has {len(model.states):,} states"
        )
    return Guess(model.settings.sign * np.nan_to_num(values, posinf=0, neginf=0), policy)
