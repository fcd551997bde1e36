"""Simulations of bandits as lines of text."""

import math

from bellmark.bandits.results import Comparison, Interval, Result, Study
from bellmark.learning.intervals import CONFIDENCE
from bellmark.show.text import Summary, Table, count, label, shown_rows

CONTEXTS = "The arm that was pulled most in each context"
_TITLES = ["reward", "total regret", "best arm"]
_LAST_TITLES = ["last tenth: reward", "best arm"]


def results_of(outcome: Comparison | Study) -> list[Result]:
    if isinstance(outcome, Study):
        return [result for family in outcome.values() for result in family.values()]
    return list(outcome.values())


def bandit_summary(outcome: Comparison | Study) -> Summary:
    first = results_of(outcome)[0]
    if isinstance(outcome, Study):
        named = {
            f"{name}, at {value:g}": outcome[name][value] for name, value in outcome.best.items()
        }
    else:
        named = {str(name): result for name, result in outcome.items()}
    winner = min(named, key=lambda name: named[name].overall("total_regret").mean)
    regret = _figure(named[winner].overall("total_regret"))
    runs = f"{first.runs:,} of {count(first.steps, 'step')}, seed {first.seed}"
    facts = {"Problem": repr(first.problem), "Runs": runs}
    if first.runs > 1:
        facts["Intervals"] = f"{CONFIDENCE:.0%}, of the mean over the runs"
    return Summary(f"Least total regret: {regret}, by {label(winner)}", facts)


def bandit_table(outcome: Comparison | Study) -> Table:
    if isinstance(outcome, Study):
        rows = [["strategy", "value", *_TITLES, ""]] + [
            [label(name), f"{value:g}", *_overall(result), "best" * (value == outcome.best[name])]
            for name, family in outcome.items()
            for value, result in family.items()
        ]
    else:
        rows = [["strategy", *_TITLES, *_LAST_TITLES]]
        for name, result in outcome.items():
            last = slice(-math.ceil(result.steps / 10), None)
            ending = f"{result.reward[last].mean():.4g}", f"{result.best[last].mean():.1%}"
            rows.append([label(name), *_overall(result), *ending])
    return Table(rows[0], rows[1:], 1)


def context_table(outcome: Comparison, every_row: bool) -> Table | None:
    """None, unless the problem has discrete contexts."""
    problem = results_of(outcome)[0].problem
    if not (contexts := problem.contexts):
        return None
    rows, best = [], problem.table.argmax(axis=1)
    for at in shown_rows(len(contexts), every_row):
        pulls = [result.pulls[at] for result in outcome.values()]
        cells = [f"{p.argmax()} ({p.max() / p.sum():.0%})" if p.any() else "" for p in pulls]
        rows.append([label(contexts[at]), str(best[at]), *cells])
    return Table(["context", "best arm", *map(label, outcome)], rows, 1, len(contexts))


def _overall(result: Result) -> list[str]:
    best = Interval(*(100 * part for part in result.overall("best")))
    figures = result.overall("reward"), result.overall("total_regret")
    return [*map(_figure, figures), _figure(best, "%")]


def _figure(interval: Interval, unit: str = "") -> str:
    """As far as the interval's radius has digits that matter."""
    radius = max(interval.upper - interval.mean, interval.mean - interval.lower)
    if not radius > 1e-9 * abs(interval.mean):
        return f"{interval.mean:.4g}{unit}"
    digits = max(0, -math.floor(math.log10(radius / 2)))
    return f"{interval.mean:,.{digits}f}{unit} ± {radius:,.{digits}f}"
