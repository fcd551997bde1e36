"""An estimate with its interval, beside vw-estimators; and how time and memory grow."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from estimators.bandits import cressieread, gaussian
from planning import best_time, verdict
from simulated_logs import contextual, linear, machine

import bellmark as bm

MILLION = 1_000_000
LOGS = {
    "a column of probabilities": partial(contextual, rate=0.3, sharpness=1, as_column=True),
    "a policy over 20 states": partial(contextual, rate=0.3, sharpness=1),
    "5,000 states, 20 actions": partial(contextual, rate=0.05, sharpness=1, states=5_000, arms=20),
    "real rewards, no range": partial(
        contextual, rate=0.3, sharpness=2, states=500, noise=lambda rng, n: rng.normal(size=n)
    ),
}
# The peer takes no reward model and no episodes, so these have no ratio.
OTHERS = {"3 numeric features": linear, "episodes of 12 steps": lambda rows: machine(rows // 12)}
MEMORY_SCRIPT = """
import re, sys, numpy as np, bellmark as bm
from offline import LOGS, default
def resident(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
for rows in 10_000, 10_000_000:
    case = LOGS[sys.argv[1]](rows)
    frame, target = case.draw(np.random.default_rng(0))
    open("/proc/self/clear_refs", "w").write("5")
    before = resident("VmRSS")
    default(frame, target, case.options)
print((resident("VmHWM") - before) / frame.estimated_size())
"""


def default(frame, target, options):
    """From the frame, so that reading and checking it are on the clock."""
    return bm.offline.estimate(bm.offline.read_log(frame), target, **options)


def peer(interval, columns):
    """Its columns are Python lists already."""
    add = interval.add_example
    for propensity, reward, probability in zip(*columns, strict=True):
        add(propensity, reward, probability)
    return interval.get()


def beside_peer():
    print("\nThe default estimate and interval, a million rows: wanted 20x and 2x\n")
    print("| Log | ms | vw likelihood, ms | Ratio | vw normal, ms | Ratio | Width over vw's |")
    print("| --- |" + " ---: |" * 6)
    for name, make in LOGS.items():
        case = make(MILLION)
        frame, target = case.draw(np.random.default_rng(0))
        result = default(frame, target, case.options)
        ours = best_time(partial(default, frame, target, case.options))
        propensity, reward = frame["propensity"], frame["reward"]
        columns = propensity.to_list(), reward.to_list(), (propensity * result.weights).to_list()
        began = time.perf_counter()
        lower, upper = peer(cressieread.Interval(rmin=reward.min(), rmax=reward.max()), columns)
        likelihood = time.perf_counter() - began
        normal = best_time(lambda lists=columns: peer(gaussian.Interval(), lists))
        print(
            f"| {name} | {ours * 1e3:.0f} | {likelihood * 1e3:,.0f} "
            f"| {verdict(likelihood / ours, least=20)} | {normal * 1e3:.0f} "
            f"| {verdict(normal / ours, least=2)} "
            f"| {(result.upper - result.lower) / (upper - lower):.2f}x |"
        )


def seconds(make, rows):
    case = make(rows)
    return best_time(partial(default, *case.draw(np.random.default_rng(0)), case.options))


def growth():
    print("\nFrom a million rows to ten million: wanted about 10x\n")
    print("| Log | A million, ms | Ten million, ms | Ratio | Memory added, over the columns' |")
    print("| --- |" + " ---: |" * 4)
    for name in list(LOGS)[:2]:
        small, large = (seconds(LOGS[name], rows) for rows in (MILLION, 10 * MILLION))
        command = [sys.executable, "-c", MEMORY_SCRIPT, name]
        memory = float(subprocess.check_output(command, cwd=Path(__file__).parent))
        print(
            f"| {name} | {small * 1e3:.0f} | {large * 1e3:.0f} | {verdict(large / small, most=12)} "
            f"| {memory:.1f}x |"
        )
    print("\n| Log | 1,000 rows, ms | A million, ms |\n| --- | ---: | ---: |")
    for name, make in OTHERS.items():
        print(f"| {name} | {seconds(make, 1_000) * 1e3:.1f} | {seconds(make, MILLION) * 1e3:.0f} |")


if __name__ == "__main__":
    beside_peer()
    growth()
