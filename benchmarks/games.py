"""The games: self-play and Pac-Man's learning beside hand-written loops, and how well it plays.

Usage: games.py [self-play|learning|exact|records]
"""

import cProfile
import json
import pstats
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
from learning import numpy_q_learning
from timing import OLDER_PYTHON, alternating, verdict

import bellmark as bm
from bellmark.worlds import pac_man
from bellmark.worlds import tic_tac_toe as ttt

CHASES = 0, 0.4, 0.8


def self_play(games=200_000):
    print("\nTic-tac-toe self-play: wanted 20x\n")
    command = [OLDER_PYTHON, Path(__file__).with_name("spiel_self_play.py"), str(games)]
    theirs, table = min(
        (json.loads(subprocess.check_output(command)) for _ in range(3)), key=lambda run: run[0]
    )
    ((mine, player),) = alternating(partial(ttt.self_play, games))
    flaws = ttt.exploitability(player), ttt.exploitability(table)
    print("| Games | k games/s | Exploitability | By hand, k games/s | Exploitability | Ratio |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    print(
        f"| {games:,} | {games / mine / 1e3:,.0f} | {flaws[0]:g} | {games / theirs / 1e3:,.0f} | "
        f"{flaws[1]:g} | {verdict(theirs / mine, least=20)} |"
    )


def learning(steps=1_000_000, taxi_steps=50_000):
    print("\nPac-Man on features, beside NumPy's Q-learning on Taxi: wanted 4x on medium\n")
    print("| Layout | k steps/s | Taxi, k steps/s | Ratio |\n| --- | ---: | ---: | ---: |")
    for layout in "medium", "arcade":
        (mine, _), (theirs, _) = alternating(
            partial(pac_man.train, pac_man.Game(layout, chase=0.4), steps=steps),
            partial(numpy_q_learning, gymnasium.make("Taxi-v4"), taxi_steps),
        )
        paces = steps / mine / 1e3, taxi_steps / theirs / 1e3
        ratio = verdict(paces[0] / paces[1], least=4 * (layout == "medium"))
        print(f"| {layout} | {paces[0]:,.0f} | {paces[1]:,.0f} | {ratio} |", flush=True)


def exact(games=1_000_000):
    print(f"\nThe layout small, exactly; simulated for {games:,} rounds, with a 95% interval\n")
    print("| Chase | States | Transitions | Build, s | Solve, s | Value | Proven to | Simulated |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for chase in CHASES[0], CHASES[-1]:
        ((building, mdp),) = alternating(partial(bm.worlds.pacman, "small", chase=chase), repeats=1)
        ((solving, solution),) = alternating(partial(bm.solve, mdp, bm.Total()), repeats=1)
        lower, upper = solution.start_bounds
        # So many, because one round in a few thousand may be lost.
        scores = bm.simulate(mdp, solution.policy, episodes=games).returns()
        print(
            f"| {chase} | {len(mdp.states):,} | {mdp.transition_count:,} | {building:.2f} | "
            f"{solving:.2f} | {solution.start_value:.3f} | {upper - lower:.0e} | "
            f"{scores.mean():.3f} ± {1.96 * scores.std() / games**0.5:.3f} |",
            flush=True,
        )
    with cProfile.Profile() as profile:
        bm.solve(bm.worlds.pacman("small"), bm.Total())
    print("\nWhere that time goes:")
    pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(10)


def records():
    print("\nWins and scores in 1,000 rounds, with 95% intervals. It learned on school, at 0.8\n")
    print("| Layout | Chase | Learned | Score | Nearest food | Score | Random | Score |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for layout in "school", "medium", "large", "arcade":
        for chase in CHASES:
            game, cells = pac_man.Game(layout, chase=chase), []
            for name in "learned", "nearest_food", "random":
                wins, score = pac_man.record(name, game)
                cells.append("{:.1f}% ({:.1f}-{:.1f})".format(*(100 * rate for rate in wins)))
                cells.append(f"{score.value:,.0f} ± {score.upper - score.value:.0f}")
            print(f"| {layout} | {chase} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {"self-play": self_play, "learning": learning, "exact": exact, "records": records}
    for part in sys.argv[1:] or parts:
        parts[part]()
