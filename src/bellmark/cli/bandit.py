"""`bellmark bandit`"""

from typing import Annotated

from typer import Argument, Option

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.session import announce_compiling, progress, say
lazy from bellmark.cli.bandit_inputs import read_arguments
lazy from bellmark.cli.outputs import Destination
lazy from bellmark.cli.reports import Report
lazy from bellmark.show.bandits import CONTEXTS, bandit_summary, bandit_table, context_table


def bandit(
    words: Annotated[
        list[str] | None,
        Argument(metavar="NAME", help="A problem and strategies, each with :SETTING=VALUE,..."),
    ] = None,
    steps: Annotated[int, options.count("The pulls in each run.")] = 1000,
    runs: Annotated[int, options.count("Independent runs.")] = 2000,
    seed: Annotated[int, Option(metavar="N", help="Fixes all runs.")] = 0,
    summary: Annotated[
        bool, Option("--summary", help="Write a row for each strategy, not for each of its steps.")
    ] = False,
    plot: options.Plot = None,
    report: options.Report = None,
    all_rows: options.AllRows = False,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Try strategies on a bandit problem, side by side.

    \b
    Problems:    testbed (the default), drifting, gaussian, bernoulli,
                 time-of-day, screen-colour, linear-contexts
    Strategies:  greedy, epsilon-greedy, softmax, ucb, gradient, thompson,
                 each also as per-context-NAME; linucb, linear-thompson

    Several values for one setting make a parameter study.

    \b
    bellmark bandit testbed epsilon-greedy:epsilon=0.01 ucb:c=2 --plot curves.png
    bellmark bandit bernoulli:chances=0.1,0.12 thompson:rewards=bernoulli
    bellmark bandit ucb:c=1/4,1/2,1,2 gradient:step_size=0.1,0.2,0.4
    """
    destination = Destination(style, output, all_rows, None, plot)
    destination.require_possible()
    page = Report(report)
    problem, strategies, is_study = read_arguments(words or [])
    announce_compiling()
    with progress("Simulating") as show:
        outcome = (bm.bandits.study if is_study else bm.bandits.compare)(
            problem,
            strategies,
            steps=steps,
            runs=runs,
            seed=seed,
            progress=show and (lambda share: show(f"{share:.0%}")),
        )
    lines = [*bandit_summary(outcome), "", *bandit_table(outcome)]
    if isinstance(outcome, bm.bandits.Comparison) and (pulled := context_table(outcome, all_rows)):
        lines += ["", f"{CONTEXTS}:", *pulled]
    with page.following(outcome):
        if output is None and style == options.Style.table:
            say(lines)
        elif summary and isinstance(outcome, bm.bandits.Comparison):
            destination.export_with(outcome.summary(), lines)
        else:
            destination.export_with(outcome.to_frame(), lines)
        destination.draw(outcome)
