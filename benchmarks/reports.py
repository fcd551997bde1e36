"""A report of a million states: writing it, and opening, searching and sorting it in Chromium."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from playwright.sync_api import sync_playwright

import bellmark as bm

STATES = 1_000_000
STATUS = "document.querySelector('[role=status]').textContent"


def random_model(named):
    """Random values compress worst, and shuffled names sort slowest."""
    model = workloads.garnet(STATES, actions=3, successors=2)
    order = np.random.default_rng(0).permutation(STATES)
    names = [f"depot {n % 1000}, stock {n // 1000}" for n in order.tolist()] if named else None
    return bm.from_pairs(model.P, model.r, np.arange(3 * STATES) // 3, states=names)


MODELS = {
    "numbered": (lambda: random_model(False), "765432"),
    "named": (lambda: random_model(True), "depot 77, stock 5"),
    "grid": (lambda: bm.worlds.maze(rows=1291, columns=1291, loops=0.4), "(700, 5"),
}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_browser(page, path, phrase, measure):
    def until(words, act):
        def wait():
            act()
            page.wait_for_function(f"words => {STATUS}.includes(words)", arg=words)

        return seconds(wait)

    def searching(text):
        return until(text, lambda: page.get_by_role("searchbox").fill(text))

    def sorting(title):
        return until(f"by {title}", page.get_by_role("button", name=title, exact=True).click)

    return {
        "open": until("Rows 1 to", lambda: page.goto(path.as_uri())),
        "sort by value": sorting(measure),
        "sort by state": sorting("state"),
        "find a name": searching(phrase),
        "filter": searching(f"{measure} > 5 and gap < 0.1"),
    }


def main(names):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        bm.report(bm.solve(bm.worlds.cliff(), bm.Discounted(0.9)), path)
        for name in names:
            build, phrase = MODELS[name]
            solution = bm.solve(build(), bm.Discounted(0.999 if name == "grid" else 0.9))
            times = {"write": seconds(lambda solution=solution: bm.report(solution, path))}
            with browser.new_page() as page:
                times |= in_browser(page, path, phrase, solution.measure)
            figures = ", ".join(f"{what} {took:.2f} s" for what, took in times.items())
            size = path.stat().st_size / 1e6
            print(f"{name}, {len(solution.values):,} states: {size:.1f} MB, {figures}")


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
