"""How many of ten runs reach each target, with no setting given.

Usage: defaults.py [tables|CartPole-v1|Acrobot-v1]
"""

import sys

import gymnasium
import numpy as np

import bellmark as bm

CRITERION, RUNS = bm.Discounted(0.99), 10
# The greedy return to reach, and the steps allowed.
LIVE = {"CartPole-v1": (475, 200_000), "Acrobot-v1": (-110, 500_000)}


def tables():
    names = "Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1"
    print(f"\nWithin 2% of the optimum: wanted 9 of {RUNS}\n")
    print(f"| Learner | Policy | Steps | {' | '.join(names)} |\n| --- | --- |{' ---: |' * 4}")
    for learner, wanted in [
        (bm.QLearning(), [("gap", 10)]),
        (bm.ActorCritic(), [("gap", 1), ("stochastic_gap", 10)]),
        (bm.PPO(), [("gap", 10)]),
    ]:
        budget = {"steps": 10**7, "runs": RUNS, "checkpoints": 10}
        runs = [bm.learn(bm.from_gymnasium(name), learner, CRITERION, **budget) for name in names]
        for figure, millions in wanted:
            gaps = [run.figures[figure][:, millions - 1] / run.exact.start_value for run in runs]
            counts = " | ".join(str(np.sum(each <= 0.02)) for each in gaps)
            policy = "greedy" if figure == "gap" else "stochastic"
            print(f"| {type(learner).__name__} | {policy} | {millions}M | {counts} |", flush=True)


def live(name):
    (enough, steps), env, run, scores = LIVE[name], gymnasium.make(name), None, []
    for _ in range(5):
        if run is None:
            run = bm.learn(env, bm.PPO(), CRITERION, steps=steps // 5, runs=RUNS)
        else:
            run = bm.resume(run, steps=steps // 5)
        scores.append([bm.simulate(env, each, 30).returns().mean() for each in run.policies])
    kept = (np.array(scores[-3:]) >= enough).all(axis=0).sum()
    print(
        f"\nPPO on {name}: {kept} of {RUNS} runs average {enough} or more over 30 episodes, at "
        f"each of 60%, 80% and 100% of {steps:,} steps. The worst ends at {min(scores[-1]):.0f}."
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tables", *LIVE]:
        tables() if part == "tables" else live(part)
