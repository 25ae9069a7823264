"""Rules read state by state with Python's own arithmetic, and random models to read."""

import itertools
import math
from collections import defaultdict
from functools import cache

FUNCTIONS = {"min": min, "max": max, "abs": abs, "sum": sum, "len": len, "log": math.log, "inf": math.inf}
FUNCTIONS |= {"clip": lambda x, low, high: min(max(x, low), high), "floor": math.floor}
WORDS = ("red", "green", "blue")


class Mistake(Exception):
    """The model is one that must be refused."""


def _tail_cut(mass):
    masses = [mass(k) for k in range(90)]
    last = next(k for k in range(90) if math.fsum(masses[k + 1 :]) < 1e-15)
    return list(enumerate([*masses[:last], math.fsum(masses[last:])]))


LAWS = {
    "bernoulli": lambda p: [(0, 1 - p), (1, p)],
    "binomial": lambda n, p: [(k, math.comb(n, k) * p**k * (1 - p) ** (n - k)) for k in range(n + 1)],
    "poisson": cache(lambda mean: _tail_cut(lambda k: math.exp(-mean) * mean**k / math.factorial(k))),
    "geometric": cache(lambda p: _tail_cut(lambda k: p * (1 - p) ** k)),
    "negative_binomial": cache(
        lambda n, p: _tail_cut(lambda k: math.comb(k + n - 1, k) * p**n * (1 - p) ** k)
    ),
    "uniform": lambda a, b: [(k, 1 / (b - a + 1)) for k in range(a, b + 1)],
    "categorical": lambda chances: list(enumerate(chances)),
}
_compiled = cache(lambda text: compile(text, "", "eval"))
_GLOBALS = FUNCTIONS | LAWS | {word: word for word in WORDS}


class Names(dict):
    """Values, and lets that are worked out when used. Other names are those of `outer`."""

    def __init__(self, values, lets, outer=None):
        super().__init__(values)
        self.lets, self.outer = lets, outer

    def __missing__(self, name):
        if name in self.lets:
            return self.value(self.lets[name])
        if self.outer is None:
            raise KeyError(name)
        return self.outer[name]

    def value(self, text):
        try:
            return eval(_compiled(str(text)), _GLOBALS, self)
        except (ArithmeticError, ValueError, IndexError) as error:
            raise Mistake(text) from error

    def domain(self, written):
        if isinstance(written, list):
            return list(dict.fromkeys(map(self.value, written)))
        first, last = written.split("..")
        return list(range(self.value(first), self.value(last) + 1))


def spelt(values):
    return ",".join(f"{k}={v if isinstance(v, str) else format(v + 0.0, '.12g')}" for k, v in values.items())


class Reading:
    """`choices[state][action]` lists the ways through a period as (weight, reward, next state)."""

    def __init__(self, rules):
        self.rules, self.continuous = rules, rules.get("time") == "continuous"
        self.domains = {name: Names({}, {}).domain(written) for name, written in rules["state"].items()}
        every = [
            dict(zip(self.domains, point, strict=True)) for point in itertools.product(*self.domains.values())
        ]
        every = [state for state in every if self.names(state).value(rules.get("where", True))]
        self.states = {spelt(state): state for state in every}
        self.choices, self.running = {}, {}
        waiting = list(self.states)
        if "start" in rules:
            self.start = self.arrive(
                {name: Names({}, {}).value(text) for name, text in rules["start"].items()}
            )
            waiting = [self.start] if rules.get("reachable") else waiting
        while waiting:
            if (name := waiting.pop()) not in self.choices:
                self.choices[name] = self.actions(self.states[name])
                waiting += [way[2] for ways in self.choices[name].values() for way in ways]
        self.states = {name: state for name, state in self.states.items() if name in self.choices}
        self.own = {name: self.amount(rules, self.names(state)) for name, state in self.states.items()}

    def names(self, state, outer=None):
        return Names(state, self.rules.get("let", {}), outer)

    def arrive(self, state):
        if (name := spelt(state)) not in self.states:
            raise Mistake(name)
        return name

    @staticmethod
    def amount(step, names):
        return names.value(step.get("reward", 0)) - names.value(step.get("cost", 0))

    def actions(self, state):
        found = {}
        if self.names(state).value(self.rules.get("terminal", False)):
            return found
        for stem, action in self.rules["actions"].items():
            combinations = [{}]
            for name, written in action.get("choose", {}).items():
                seen = (Names(some, {}, self.names(state)) for some in combinations)
                combinations = [{**some, name: value} for some in seen for value in some.domain(written)]
            for chosen in combinations:
                names = Names(chosen, {}, self.names(state))
                if names.value(action.get("when", True)):
                    title = f"{stem}({spelt(chosen)})" if chosen else stem
                    found[title] = self.period(action, state, chosen, names, title)
        if not found:
            raise Mistake("no action")
        return found

    def period(self, action, state, chosen, names, title):
        if self.continuous:
            self.running[spelt(state), title] = self.amount(action, Names({}, action.get("let", {}), names))
            outcomes = [*action.get("outcomes", []), *self.rules.get("events", [])]
            ways = list(self.outcomes(outcomes, state, Names({}, action.get("let", {}), names), "rate"))
        else:
            ways = list(self.step(action, state, names))
            for step in [*action.get("then", []), *self.rules.get("then", [])]:
                merged = defaultdict(float)
                for weight, reward, before in ways:
                    for chance, more, after in self.step(step, before, self.names(before, Names(chosen, {}))):
                        merged[round(reward + more, 9), tuple(after.items())] += weight * chance
                ways = [(weight, reward, dict(after)) for (reward, after), weight in merged.items()]
        return [(weight, reward, self.arrive(after)) for weight, reward, after in ways]

    def step(self, step, state, outer):
        lets, guard = step.get("let", {}), step.get("when", True)
        is_drawn = any(name in str(guard) for name in [*step.get("random", {}), *lets])
        if not is_drawn and not outer.value(guard):
            yield 1, 0, state
            return
        drawn = [(1, {})]
        for name, law in step.get("random", {}).items():
            drawn = [
                (weight * chance, {**some, name: value})
                for weight, some in drawn
                for value, chance in self.law(law, Names(some, lets, outer))
                if chance
            ]
        for weight, some in drawn:
            names = Names(some, lets, outer)
            if not names.value(guard):
                yield weight, 0, state
                continue
            reward = self.amount(step, names)
            after = state | {name: names.value(text) for name, text in step.get("next", {}).items()}
            if "outcomes" not in step:
                yield weight, reward, after
                continue
            for chance, more, end in self.outcomes(step["outcomes"], after, self.names(after, names), "p"):
                yield weight * chance, reward + more, end

    def outcomes(self, outcomes, state, names, key):
        for outcome in outcomes:
            if chance := names.value(outcome[key]):
                for weight, reward, after in self.step(outcome, state, names):
                    yield chance * weight, reward, after

    @staticmethod
    def law(written, names):
        if isinstance(written, dict):
            return [(names.value(value), names.value(chance)) for value, chance in written.items()]
        return names.value(written)


class Inventor:
    """Random rules. Fractions are multiples of 1/4, so that Python's comparisons are exact too."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.continuous = rng.random() < 0.2
        self.state = {"x": f"{rng.randint(-1, 0)}..{rng.randint(1, 3)}"}
        options = {"y": "0..1", "hue": ["green", "red", "blue"], "z": [0.5, 0, 2.25]}
        self.state |= {name: options[name] for name in rng.sample(list(options), rng.randint(0, 2))}

    def maybe(self, chance):
        return self.rng.random() < chance

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}_"

    def whole(self, names, depth=2):
        if depth == 0 or self.maybe(0.3):
            return self.rng.choice([*names, *names, str(self.rng.randint(0, 3))])
        a, b = self.whole(names, depth - 1), self.whole(names, depth - 1)
        forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"min({a}, {b})", f"max([{a}, {b}, 1])"]
        forms += [f"({a} if {self.condition(names, depth - 1)} else {b})", f"abs({a})", f"({a} % 3)"]
        forms += [f"({a} // {b} if {b} else 1)", f"[2, {a}, 0][{b} % 3]", f"floor({a} / 2)", f"({a} > {b})"]
        return f"({a} // {b})" if self.maybe(0.003) else self.rng.choice(forms)

    def condition(self, names, depth=1):
        a, b = self.whole(names, depth), self.whole(names, 0)
        forms = [f"{a} < {b}", f"{a} >= {b}", f"{a} != {b}", f"{a} in [0, {b}]", f"0 <= {a} < 2"]
        forms += [f"({b} > 0 and 4 // {b} > 1)", f"(not {a} or {b} == 1)"]
        forms += ["hue == red", "hue not in [blue]"] * ("hue" in self.state) + ["z > 0.25"] * (
            "z" in self.state
        )
        return self.rng.choice(forms)

    def number(self, names):
        return f"{self.whole(names)} * {self.rng.choice([1, 0.25, -1.5])}" + " + z" * ("z" in self.state)

    def value(self, variable, names, is_loose):
        text, domain = self.whole(names), self.state[variable]
        if isinstance(domain, list):
            return f"[{', '.join(map(str, domain))}][{text} % 3]"
        return text if is_loose or self.maybe(0.01) else f"clip({text}, {domain.replace('..', ', ')})"

    def draw(self, names):
        some = self.whole(names, 1)
        if self.maybe(0.15):
            return self.rng.choice(
                [f"poisson({some} % 2 / 4)", "geometric(0.95)", "negative_binomial(2, 0.96)"]
            )
        laws = [f"bernoulli({some} % 5 / 4)", f"binomial({some} % 3, 0.25)", f"uniform(-1, {some} % 2)"]
        laws += [f"categorical([[0.5, 0, 0.5], [0.25, 0.75]][{some} % 2])", {"1": "1/4", f"-({some})": "3/4"}]
        return self.rng.choice(laws)

    def step(self, names, is_loose, depth=1, is_action=False):
        step, outside = {}, names
        for _ in range(self.rng.choice([0, 0, 1, 1, 2]) * (not (is_action and self.continuous))):
            step.setdefault("random", {})[name := self.fresh("d")] = self.draw(names)
            names = [*names, name]
        if self.maybe(0.4):
            step["let"] = {(name := self.fresh("w")): self.whole(names)}
            names = [*names, name]
        if self.maybe(0.3):
            step["when"] = self.condition(outside if is_action or self.maybe(0.6) else names)
        step |= {key: self.number(names) for key in ("reward", "cost") if self.maybe(0.4)}
        if is_action and self.continuous:
            return step | {"outcomes": self.events(names)}
        step["next"] = {v: self.value(v, names, is_loose) for v in self.state if self.maybe(0.6)}
        if depth and self.maybe(0.35):
            first = f"({self.whole(names, 1)} % 3) / 4"
            chances = self.rng.choice([["1"], [first, f"1 - {first}"], ["0.25", first, f"0.75 - {first}"]])
            step["outcomes"] = [{"p": p, **self.step(names, is_loose, depth - 1)} for p in chances]
        return step

    def events(self, names):
        rates = (f"abs({self.whole(names, 1)}) / 2" for _ in range(self.rng.randint(0, 2)))
        return [{"rate": rate, **self.step(names, False)} for rate in rates]

    def action(self, names, is_loose):
        choose = {}
        for name in self.rng.sample(["q", "k"], self.rng.choice([0, 1, 1, 2])):
            some = self.whole([*names, *choose], 1)
            choose[name] = self.rng.choice(["0..1", [2, -1], f"1..{some} % 3", ["0", f"{some} % 3"]])
        action = self.step([*names, *choose], is_loose, is_action=True) | {"choose": choose}
        if not self.continuous and self.maybe(0.3):
            action["then"] = [self.step([*names, *choose], is_loose, 0)]
        return action

    def rules(self):
        names = [name for name in self.state if name in "xy"]
        rules = {"state": self.state, "let": {"shared": self.whole(names)}}
        names = [*names, "shared"]
        is_loose = not self.continuous and self.maybe(0.3)  # values may stray until the last step
        actions = {self.fresh("act"): self.action(names, is_loose) for _ in range(self.rng.randint(1, 2))}
        rules["actions"] = actions | ({"idle": {}} if self.maybe(0.9) else {})
        if self.continuous:
            rules |= {"time": "continuous", "discount_rate": 0.5, "events": self.events(names)}
        else:
            rules |= {"discount": 0.5} if self.maybe(0.7) else {"criterion": "average"}
            rules["then"] = [self.step(names, is_loose) for _ in range(self.rng.choice([0, 1, 1, 2]))]
            if is_loose:
                rules["then"].append(
                    {"next": {v: self.value(v, [v], False) for v in self.state if v in "xy"}}
                )
        rules["reward"] = self.number(names)
        if self.maybe(0.3):
            rules["terminal"] = self.condition(names, 0)
        if self.maybe(0.15):
            rules["where"] = "x < 3"
        if self.maybe(0.5):
            rules["start"] = {
                v: domain[0] if isinstance(domain, list) else 0 for v, domain in self.state.items()
            }
            rules["reachable"] = self.maybe(0.6)
        return rules
