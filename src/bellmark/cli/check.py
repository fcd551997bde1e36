"""`bellmark check`"""

import typer

from bellmark.cli import options
from bellmark.cli.session import BAD_INPUT, progress, say
from bellmark.errors import ModelError
from bellmark.show.text import count
lazy from bellmark.cli import inputs
lazy from bellmark.model.diagnosis import find_oddities
lazy from bellmark.show.results import describe_model


def check(
    model: options.Model,
    start: options.Start = None,
    minimize: options.Minimize = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
) -> None:
    """List everything that is wrong or doubtful in a model."""

    errors: list[str] = []
    with progress("Checking"):
        source = inputs.open_source(model, sheet)
        minimize = source.minimize if minimize is None else minimize
        chances = source.start
        try:
            if start is not None:
                chances = inputs.start_from(start, source.draft.states, normalize)
        except ModelError as error:
            errors += error.problems
        warnings = find_oddities(source.draft, minimize, chances)
        try:
            verdict = describe_model(
                source.build(minimize=minimize, start=chances, normalize=normalize)
            )
        except ModelError as error:
            errors += error.problems
    say(f"Error: {problem}" for problem in errors)
    say(f"Warning: {problem}" for problem in warnings)
    if errors:
        say([f"{model} cannot be solved as it is."])
        raise typer.Exit(BAD_INPUT)
    say([f"{model} is valid: {verdict}; {count(len(warnings), 'warning')}."])
