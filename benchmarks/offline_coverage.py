"""How often the intervals of `bm.offline` hold the true value, and how wide they are.

Usage: offline_coverage.py [--trials N] [PART OF A SETTING'S NAME ...]
"""

import argparse
import os

import numpy as np
from scipy.stats import binom
from simulated_logs import SETTINGS

import bellmark as bm

LEAST_COVERAGE, MOST_WIDTH = 0.94, 1.3
# Logs of episodes get a quarter of the trials, and those of more rows than this a 25th.
LONG = 500_000


def trial(case, rng):
    frame, target = case.draw(rng)
    log = bm.offline.read_log(frame)
    paired = bm.offline.compare(log, target, **case.options)
    sure = bm.offline.estimate(log, target, "weighted", interval="guaranteed", **case.options)
    normal = bm.offline.estimate(log, target, "ordinary", interval="normal", **case.options)
    results = paired.target, paired, sure, normal
    truths = case.value, case.value - case.logging_value, case.value, case.value
    covers = [x.lower <= truth <= x.upper for x, truth in zip(results, truths, strict=True)]
    return [*covers, *(x.upper - x.lower for x in results), paired.verdict == "cannot tell"]


def study(name, trials):
    case, rng = SETTINGS[name](), np.random.default_rng(0)
    if "episode" in (frame := case.draw(rng)[0]).columns:
        trials = max(trials // (25 if len(frame) > LONG else 4), 1)
    means = np.mean([trial(case, rng) for _ in range(trials)], axis=0)
    (default, paired, sure, normal), widths, undecided = means[:4], means[4:8], means[8]

    def judged(share):
        is_short = binom.cdf(round(share * trials), trials, LEAST_COVERAGE) < 0.025
        return f"{share:.1%}{' (miss)' * int(is_short)}"

    ratio = widths[0] / widths[3]
    cells = [
        name,
        f"{trials:,}",
        judged(default),
        "" if np.isnan(case.logging_value) else judged(paired),
        judged(sure),
        f"{normal:.1%}",
        f"{widths[0]:.3g}",
        f"{ratio:.2f}x{' (miss)' * int(ratio > MOST_WIDTH)}" if case.benign else "",
        f"{widths[2] / widths[0]:.2f}x",
        f"{undecided:.0%}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""])
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    wanted = {
        name
        for part in arguments.parts
        for name in ([part] if part in SETTINGS else SETTINGS)
        if part in name
    }
    print(
        "| Setting | Trials | Default | Paired | Guaranteed | Normal | Width | Over normal "
        "| Guaranteed over default | Cannot tell |\n| --- |" + " ---: |" * 9
    )
    for name in SETTINGS:
        if name not in wanted:
            continue
        if name.startswith("ICU") and not os.environ.get("BELLMARK_REFERENCE"):
            print(f"| {name} | needs BELLMARK_REFERENCE |")
        else:
            study(name, arguments.trials)


if __name__ == "__main__":
    main()
