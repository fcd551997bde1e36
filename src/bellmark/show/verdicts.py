"""What a log says of a policy, as lines of text: the verdict first, then the reasons for doubt."""

import math
import textwrap
from collections.abc import Iterator

from bellmark.offline.comparison import CANNOT_TELL, Comparison
from bellmark.offline.estimation import Estimate
from bellmark.offline.improvement import Improvement
from bellmark.show.text import Summary, Table, bounds, count, label

MOST_STATES = 20
_WIDTH = 100


def interval_name(result: Estimate) -> str:
    kind = (
        "approximate " if result.approximate else "guaranteed " * (result.interval == "guaranteed")
    )
    return f"{kind}{100 * result.confidence:g}% interval"


def headline(result: Comparison) -> str:
    new, old = label(result.target.name), label(result.baseline.name)
    if result.verdict == CANNOT_TELL:
        return f"Cannot tell whether {new} is better than {old}"
    return f"{result.verdict.capitalize()}: {new} is {result.verdict} than {old}"


def estimate_summary(result: Estimate) -> Summary:
    value, lower, upper = _figures(result.value, result.lower, result.upper)
    paid = "Cost" if result.minimize else "Value"
    answer = f"{paid} of {label(result.name)}: {value} ({interval_name(result)} {lower} to {upper})"
    return Summary(answer, _grounds(result))


def _grounds(result: Estimate) -> dict[str, str]:
    method = result.method.replace("_", " ")
    return {"Log": count(result.episodes, unit_of(result)), "Method": method}


def comparison_summary(result: Comparison) -> Summary:
    target = result.target
    value, lower, upper = _figures(result.difference, result.lower, result.upper)
    facts = {"Difference": f"{value} ({interval_name(target)} {lower} to {upper})"}
    facts |= _grounds(target)
    if result.verdict == CANNOT_TELL:
        facts["More data"] = _more_data(result)
    return Summary(headline(result), facts)


def estimate_table(*results: Estimate) -> Table:
    paid = "cost" if results[0].minimize else "value"
    titles = "policy", paid, "lower", "upper", "effective samples", "largest weight", "uncovered"
    return Table(titles, list(map(_row, results)), 1)


def remarks(result: Estimate | Comparison) -> list[str]:
    noted = [f"Note: {label(text)}" for text in result.notes]
    return noted + [f"Assumed: {label(text)}" for text in result.assumptions]


def comparison_lines(result: Comparison) -> Iterator[str]:
    yield from [*comparison_summary(result), "", *estimate_table(result.target, result.baseline)]
    for at, remark in enumerate(remarks(result)):
        yield from [""] * (at == 0)
        yield from textwrap.wrap(remark, _WIDTH, subsequent_indent="  ")


def unit_of(result: Estimate) -> str:
    return "episode" if result.is_sequential else "decision"


def _more_data(result: Comparison) -> str:
    target, needed = result.target, result.episodes_needed
    if needed is not None:
        amount = f"{needed:,}" if needed < 1e12 else f"{float(needed):.1e}"
        return f"about {amount} {unit_of(target)}s in all, if the difference is as estimated"
    if target.uncovered or result.baseline.uncovered:
        return "will not tell, unless the logging policy tries the actions that it has left out"
    return "may not tell: there is no sign of a difference"


def _row(result: Estimate) -> tuple[str, ...]:
    largest = result.largest_weights[0]
    return (
        label(result.name),
        *_figures(result.value, result.lower, result.upper),
        f"{result.effective_samples:,.{int(result.effective_samples < 100)}f}",
        f"{largest:,.0f}" if 100 <= largest < 1e9 else f"{largest:.3g}",
        f"{100 * result.uncovered:.3g}%",
    )


def _figures(value: float | None, lower: float, upper: float) -> tuple[str, str, str]:
    """With digits enough to tell the ends apart."""
    size = max(abs(lower), abs(upper))
    digits = min(3 + int(math.log10(size / (upper - lower)) / 1.5), 12) if upper > lower else 6
    digits = max(digits, 3)
    shown = "none" if value is None else f"{float(f'{value:.{digits}g}'):.15g}"
    return shown, *bounds(lower, upper, digits)


def describe_fit(result: Improvement) -> str:
    unit = "episode" if result.is_sequential else "decision"
    judged = "not judged" if result.comparison is None else "judged above on the others"
    return (
        f"Fitted to {count(result.fitted_episodes, unit)}, and {judged}. It changes "
        f"{len(result.changed):,} of {count(len(result.model.states), 'state')}."
    )


def change_table(result: Improvement, every_row: bool) -> Table:
    rows = []
    for state in result.changed[: None if every_row else MOST_STATES]:
        action = result.policy.act(state)
        chance = result.policy.probabilities(state)[action]
        rows.append(("any" if state is None else label(state), label(action), f"{chance:.3g}"))
    return Table(("state", "likeliest action", "probability"), rows, 2)


def improvement_lines(result: Improvement, every_row: bool) -> Iterator[str]:
    if result.comparison is not None:
        yield from [*comparison_lines(result.comparison), ""]
    yield describe_fit(result)
    changes = change_table(result, every_row)
    if changes.rows:
        yield from ["", *changes]
    if rest := len(result.changed) - len(changes.rows):
        yield f"... and {rest:,} more. Add --all to see them."
