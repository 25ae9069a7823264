"""One call of `solve` or `evaluate`: its options, its limits, and its record of iterations."""

import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import numpy as np

from mdp_cli.engine.methods import EVALUATING, SOLVING
from mdp_cli.engine.search import Search, Step
from mdp_cli.progress import Solving, tell
from mdp_cli.result import Iteration
from mdp_cli.types import Floats, Index

DEFAULT_TOLERANCE = 1e-6
INTERRUPTED = "The run was interrupted."

View = Callable[[Step], Step]


@dataclass
class Limits:
    """Shared by a run and the runs that serve it."""

    deadline: float = np.inf
    stopped: str | None = None

    def are_reached(self) -> bool:
        if self.stopped is None and time.monotonic() > self.deadline:
            self.stopped = "The time limit was reached."
        return self.stopped is not None

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C ends the run after this iteration, and a second one at once."""
        in_main = threading.current_thread() is threading.main_thread()
        if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def interrupt(*_: object) -> None:
            self.stopped = INTERRUPTED
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Run:
    method: str = "auto"
    evaluating: bool = False
    tolerance: float | None = None  # None: the default, which follows the scale
    max_iterations: int | None = None
    limits: Limits = field(default_factory=Limits)
    traced: Index | None = None
    is_quiet: bool = False
    views: list[View] = field(default_factory=list)  # from a derived process back to the model's
    iterations: int = 0
    phases: list[str] = field(default_factory=list)
    trace: list[Iteration] = field(default_factory=list)
    _shown: Floats | float = 0.0

    def steps(self, search: Search) -> Generator[Step, None, None]:
        """The iterations of the chosen method, until it ends or a limit is reached."""
        if self.iterations and self.stopped:
            search.begin()
            return
        search.deadline = self.limits.deadline
        with self.seen_through(search.outer_step):
            for step in (EVALUATING if self.evaluating else SOLVING)[self.method](search):
                yield step
                if self.stopped:
                    return

    @property
    def is_textbook(self) -> bool:
        return self.method in ("vi", "gs", "pi")

    @property
    def stopped(self) -> str | None:
        if self.max_iterations is not None and self.iterations >= self.max_iterations:
            return self.limits.stopped or "The iteration limit was reached."
        return self.limits.stopped if self.limits.are_reached() else None

    def tolerance_at(self, scale: float) -> float:
        return DEFAULT_TOLERANCE * min(scale, 1.0) if self.tolerance is None else self.tolerance

    def aside(self, tolerance: float) -> "Run":
        """A run for a side problem, whose iterations are not reported."""
        return Run(tolerance=tolerance, limits=self.limits, is_quiet=True)

    @contextmanager
    def seen_through(self, view: View) -> Iterator[None]:
        self.views.append(view)
        try:
            yield
        finally:
            self.views.pop()

    def counting_from(self, base: Floats | None) -> AbstractContextManager[None]:
        """For a search whose values are corrections to `base`."""
        return self.seen_through(
            lambda step: step if base is None else step._replace(values=base + step.values)
        )

    @contextmanager
    def within(self, tolerance: float | None) -> Iterator[None]:
        outer, self.tolerance = self.tolerance, tolerance
        try:
            yield
        finally:
            self.tolerance = outer

    def record(self, step: Step, bound: float, tolerance: float) -> None:
        self.iterations += 1
        if step.method not in self.phases:
            self.phases.append(step.method)
        if not self.is_quiet:
            tell(Solving(step.method, self.iterations, bound, tolerance))
        if self.traced is None:
            return
        for view in reversed(self.views):
            step = view(step)
        with np.errstate(invalid="ignore"):
            change = float(np.max(abs(step.values - self._shown), where=np.isfinite(step.values), initial=0))
        self._shown = np.nan_to_num(step.values, posinf=0, neginf=0)
        choices = None if self.evaluating else step.choices[self.traced]
        self.trace.append(
            Iteration(self.iterations, step.method, change, bound, step.values[self.traced], choices)
        )

    def start_from(self, values: Floats | None) -> None:
        self._shown = 0.0 if values is None else values

    def settle_bound(self, bound: float) -> None:
        """Without a discount the proof comes after the last iteration."""
        if self.trace:
            self.trace[-1] = self.trace[-1]._replace(bound=bound)
