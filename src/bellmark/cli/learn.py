"""`bellmark learn`"""

import signal
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import bellmark as bm
from bellmark.cli import options
from bellmark.cli.options import count
lazy from bellmark.cli.learners import approximator_from, learner_from, option
lazy from bellmark.cli.learning_inputs import criterion_for, load_features, load_policy, load_world
lazy from bellmark.cli.learning_outputs import RunDestination, learning
lazy from bellmark.cli.outputs import Destination
lazy from bellmark.cli.reports import Report

DEFAULT_STEPS = 100_000


def _rate(meaning: str) -> Any:
    return Option(metavar="RATE", help=meaning)


def _file(meaning: str) -> Any:
    return Option(metavar="FILE", help=meaning)


def learn(
    model: Annotated[
        str | None,
        Argument(metavar="MODEL", help="As for solve; or a Simulator, as FILE.py:NAME."),
    ] = None,
    learner: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="q-learning (the default), double-q-learning, sarsa, expected-sarsa, td, "
            "monte-carlo, off-policy-monte-carlo, dyna-q, prioritized-sweeping, reinforce, "
            "actor-critic or ppo.",
        ),
    ] = None,
    discount: options.Discount = None,
    total: options.Total = False,
    until: options.Until = None,
    reach: options.Reach = None,
    average: options.Average = False,
    steps: Annotated[int | None, count(f"Each run's budget; {DEFAULT_STEPS:,} if none.")] = None,
    episodes: Annotated[int | None, count("Each run's budget, in episodes.")] = None,
    runs: Annotated[int | None, count("Independent runs; by default 1.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Fixes all runs; by default 0.")] = None,
    episode_limit: Annotated[int | None, count("Cut an episode after this many steps.")] = None,
    checkpoints: Annotated[int, count("How often to grade; 0 for never.")] = 20,
    policy: Annotated[str | None, _file("Learn the values of this policy, or 'uniform'.")] = None,
    step_size: Annotated[str | None, _rate("How far an estimate moves to its target.")] = None,
    epsilon: Annotated[str | None, _rate("Explore at random with this probability.")] = None,
    temperature: Annotated[str | None, _rate("Explore by softmax.")] = None,
    ucb: Annotated[str | None, _rate("Explore by upper bounds of this width.")] = None,
    initial: Annotated[float | None, Option(help="Where all estimates begin.")] = None,
    n: Annotated[int | None, Option("--n", help="Use n-step returns.")] = None,
    trace_decay: Annotated[float | None, Option(help="Use eligibility traces.")] = None,
    traces: Annotated[str | None, Option(metavar="KIND", help="replacing or accumulating.")] = None,
    gain_step: Annotated[float | None, Option(help="The gain's share of the step size.")] = None,
    planning_steps: Annotated[int | None, count("Planned updates to each real step.")] = None,
    bonus: Annotated[float | None, Option(help="Makes dyna-q Dyna-Q+.")] = None,
    threshold: Annotated[float | None, Option(help="The least error worth sweeping.")] = None,
    every_visit: Annotated[bool, Option("--every-visit", help="Not only first visits.")] = False,
    exploring_starts: Annotated[
        bool, Option("--exploring-starts", help="Begin episodes with any state and action.")
    ] = False,
    behaviour: Annotated[
        str | None, _file("The policy to follow off-policy, or 'uniform'.")
    ] = None,
    sampling: Annotated[str | None, Option(metavar="KIND", help="weighted or ordinary.")] = None,
    approximator: Annotated[
        str | None,
        Option(metavar="KIND", help="table, features, tiles[:TILINGS,TILES] or network[:64,64]."),
    ] = None,
    features: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="A function from a state to numbers.")
    ] = None,
    critic_step_size: Annotated[str | None, _rate("The step size of a policy's critic.")] = None,
    entropy: Annotated[str | None, _rate("The bonus for keeping a policy wide.")] = None,
    no_baseline: Annotated[bool, Option("--no-baseline", help="For reinforce.")] = False,
    rollout: Annotated[int | None, count("The steps that ppo gathers at a time.")] = None,
    minibatch: Annotated[int | None, count("The steps in each of ppo's updates.")] = None,
    epochs: Annotated[int | None, count("How often ppo uses each step.")] = None,
    clip: Annotated[float | None, Option(help="How far from 1 ppo's ratio may pay.")] = None,
    most_norm: Annotated[float | None, Option(help="The longest gradient in ppo.")] = None,
    most_kl: Annotated[float | None, Option(help="The divergence that ends ppo's epochs.")] = None,
    live: Annotated[bool, Option("--live", help="Play gym:ID itself, not its model.")] = False,
    reward: options.Reward = None,
    start: options.Start = None,
    minimize: options.Minimize = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    resume: Annotated[Path | None, _file("Go on with a saved run, and its settings.")] = None,
    save: Annotated[Path | None, _file("Save the run as an .npz.")] = None,
    write_policy: Annotated[Path | None, _file("Write the first run's policy as a table.")] = None,
    plot: options.Plot = None,
    report: options.Report = None,
    all_rows: options.AllRows = False,
    style: options.Format = options.Style.table,
    output: options.Output = None,
) -> None:
    """Learn from experience alone, graded against the exact optimum.

    A RATE is a number, linear:START,END,STEPS, exponential:START,END,HALF_LIFE or visits:SCALE.
    """

    settings = _given(step_size=step_size, epsilon=epsilon, temperature=temperature, ucb=ucb)
    settings |= _given(initial=initial, n=n, trace_decay=trace_decay, traces=traces, bonus=bonus)
    settings |= _given(gain_step=gain_step, planning_steps=planning_steps, threshold=threshold)
    settings |= _given(every_visit=every_visit, exploring_starts=exploring_starts)
    settings |= _given(behaviour=behaviour, sampling=sampling, approximator=approximator)
    settings |= _given(critic_step_size=critic_step_size, entropy=entropy, no_baseline=no_baseline)
    settings |= _given(rollout=rollout, minibatch=minibatch, epochs=epochs, clip=clip)
    settings |= _given(most_norm=most_norm, most_kl=most_kl)
    judged = _given(discount=discount, total=total, until=until, reach=reach, average=average)
    course = _given(runs=runs, seed=seed, episode_limit=episode_limit)
    reading = _given(sheet=sheet, start=start, normalize=normalize, reward=reward)
    reading |= {} if minimize is None else {"minimize": minimize}
    budget = _given(steps=steps, episodes=episodes) or {"steps": DEFAULT_STEPS}
    if len(budget) > 1:
        raise bm.ModelError("--steps and --episodes are different budgets. Give one.")
    table = Destination(style, output, all_rows, None, plot)
    destination = RunDestination(table, save, write_policy)
    destination.require_possible(resume, model, start, policy, behaviour, features)
    page = Report(report, model, resume, start, policy, behaviour, features)

    if resume is not None:
        if fixed := [
            *_given(learner=learner, policy=policy),
            *settings,
            *judged,
            *course,
            *reading,
        ]:
            raise bm.ModelError(f"A resumed run keeps its settings. Leave out {option(fixed[0])}.")
        run = bm.load(resume, model and load_world(model, live), load_features(features))
        if not isinstance(run, bm.Run):
            raise bm.ModelError(f"{resume} holds no run. Give --resume a file from --save.")
        destination.require_policy(run.policy, run.learner, run.mdp is not None)
        with learning() as progress:
            run = bm.resume(run, **budget, checkpoints=checkpoints, progress=progress)
    elif model is None:
        raise bm.ModelError("Give a model to learn on, or --resume FILE.")
    else:
        world = load_world(model, live, **reading)
        criterion = criterion_for(world, discount, total, until, reach, average)
        if behaviour is not None:
            settings["behaviour"] = load_policy(behaviour, world, normalize)
        if approximator or features:
            kind = approximator or "features"
            settings["approximator"] = approximator_from(kind, load_features(features))
        method = learner_from(learner or "q-learning", settings, policy is not None)
        destination.require_policy(policy, method.suited_to(world), isinstance(world, bm.MDP))
        course |= {"policy": policy and load_policy(policy, world, normalize), "minimize": minimize}
        if not isinstance(world, bm.MDP):
            destination.require_storable(
                lambda: bm.learn(world, method, criterion, steps=2, **course)
            )
        with learning() as progress:
            course |= {"checkpoints": checkpoints, "progress": progress}
            run = bm.learn(world, method, criterion, **budget, **course)
    with page.following(run):
        destination.send(run)
    if run.interrupted:
        raise Exit(128 + signal.SIGINT)


def _given(**values: Any) -> dict[str, Any]:
    return {name: each for name, each in values.items() if each is not None and each is not False}
