"""`bellmark figure all`, as a whole process, once its kernels are compiled."""

import subprocess
import sys
import tempfile
import time

import bellmark as bm

# Enough of the two long figures to compile for them.
BRIEFLY = {"5.4": {"episodes": 100}, "6.3": {"interim_runs": 64, "asymptotic_runs": 1}}


def main():
    for name, draw in bm.figures.ALL.items():
        draw(**BRIEFLY.get(name, {}))
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "bellmark", "figure", "all"], cwd=folder, check=True)
    seconds = time.perf_counter() - began
    print(f"\nAll figures, wanted under 120 s: {seconds:.0f} s{' (miss)' * (seconds > 120)}")


if __name__ == "__main__":
    main()
