"""What the policy of `bm.offline.improve` is truly worth, from simulated ICU-Sepsis logs.

Usage: offline_improvement.py [--trials N] [EPISODES ...]
"""

import argparse
import os
import sys

import numpy as np
from simulated_logs import icu_sepsis, simulated

import bellmark as bm

MOST_LOSS, LEAST_SAFE = 0.002, 0.95
LEAST_GAIN = {10_000: 0.015, 100_000: 0.03}


def study(episodes, trials):
    mdp, clinicians = icu_sepsis()
    before, rng, rows = (
        bm.evaluate(mdp, clinicians, bm.Total()).start_value,
        np.random.default_rng(0),
        [],
    )
    for _ in range(trials):
        log = bm.offline.read_log(simulated(mdp, clinicians, episodes, rng))
        better = bm.offline.improve(log, reward_range=(0, 1))
        gain = bm.evaluate(mdp, better.on(mdp), bm.Total()).start_value - before
        judged = better.comparison
        rows.append([gain, len(better.changed), judged.lower <= gain <= judged.upper])
    gains, changed, covers = np.transpose(rows)
    safe, mean = np.mean(gains >= -MOST_LOSS), gains.mean()
    is_small = mean < LEAST_GAIN.get(episodes, -1)
    print(
        f"| {episodes:,} | {trials} | {mean:+.4f}{' (miss)' * int(is_small)} "
        f"| {gains.min():+.4f} | {safe:.0%}{' (miss)' * int(safe < LEAST_SAFE)} "
        f"| {changed.mean():.0f} | {covers.mean():.0%} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", nargs="*", type=int, default=[100, 1_000, 10_000, 100_000])
    parser.add_argument("--trials", type=int, default=60)
    arguments = parser.parse_args()
    if not os.environ.get("BELLMARK_REFERENCE"):
        sys.exit("Set BELLMARK_REFERENCE to the folder that holds icu-sepsis.")
    print(
        "| Episodes | Trials | Mean gain | Least gain | Within 0.002 | States changed "
        "| Held-out interval covers |\n|" + " ---: |" * 7
    )
    for episodes in arguments.episodes:
        study(episodes, arguments.trials if episodes <= 10_000 else max(arguments.trials // 4, 1))


if __name__ == "__main__":
    main()
