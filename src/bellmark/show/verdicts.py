"""What a log says of a policy, as lines of text: the verdict first, then the reasons for doubt."""

import math
import textwrap
from collections.abc import Iterator

from bellmark.offline.comparison import CANNOT_TELL, Comparison
from bellmark.offline.estimation import Estimate
from bellmark.offline.improvement import Improvement
from bellmark.show.text import aligned, bounds, count, label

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


def comparison_lines(result: Comparison) -> Iterator[str]:
    target = result.target
    value, lower, upper = _figures(result.difference, result.lower, result.upper)
    facts = {
        "Difference": f"{value} ({interval_name(target)} {lower} to {upper})",
        "Log": count(target.episodes, unit_of(target)),
        "Method": target.method.replace("_", " "),
    }
    if result.verdict == CANNOT_TELL:
        facts["More data"] = _more_data(result)
    yield headline(result)
    yield from aligned([(f"  {title}", fact) for title, fact in facts.items()], left=2)
    yield ""
    paid = "cost" if target.minimize else "value"
    titles = "policy", paid, "lower", "upper", "effective samples", "largest weight", "uncovered"
    yield from aligned([titles, _row(target), _row(result.baseline)], left=1)
    remarks = [f"Note: {text}" for text in result.notes]
    remarks += [f"Assumed: {text}" for text in result.assumptions]
    for at, remark in enumerate(remarks):
        yield from [""] * (at == 0)
        yield from textwrap.wrap(label(remark), _WIDTH, subsequent_indent="  ")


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


def improvement_lines(result: Improvement, every_row: bool) -> Iterator[str]:
    if result.comparison is not None:
        yield from comparison_lines(result.comparison)
        yield ""
    unit = "episode" if result.is_sequential else "decision"
    judged = "not judged" if result.comparison is None else "judged above on the others"
    yield (
        f"Fitted to {count(result.fitted_episodes, unit)}, and {judged}. It changes "
        f"{len(result.changed):,} of {count(len(result.model.states), 'state')}."
    )
    if not result.changed:
        return
    rows = [("state", "likeliest action", "probability")]
    for state in result.changed[: None if every_row else MOST_STATES]:
        action = result.policy.act(state)
        chance = result.policy.probabilities(state)[action]
        rows.append(("any" if state is None else label(state), label(action), f"{chance:.3g}"))
    yield ""
    yield from aligned(rows, left=2)
    if rest := len(result.changed) + 1 - len(rows):
        yield f"... and {rest:,} more. Add --all to see them."
