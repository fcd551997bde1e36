"""Those who play Pac-Man: learned, solved, and two to measure them by. And their scores."""

import random
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.stats import binomtest

from bellmark.errors import ModelError
from bellmark.learning.approximators import Features
from bellmark.learning.exploration import EpsilonGreedy
from bellmark.learning.fitted_policy import FittedPolicy
from bellmark.learning.learn import learn
from bellmark.learning.q_learning import QLearning
from bellmark.learning.rates import Linear, require_count
from bellmark.learning.simulation import simulate
from bellmark.learning.stages.view import view_of
from bellmark.model.criteria import Discounted, Total
from bellmark.model.mdp import MDP
from bellmark.model.names import did_you_mean, listing
from bellmark.model.simulator import Simulator
from bellmark.planning.solution import Solution
from bellmark.planning.solve import solve
from bellmark.worlds.pac_man.exact import model_of
from bellmark.worlds.pac_man.features import FEATURES
from bellmark.worlds.pac_man.game import Game, require_game
from bellmark.worlds.pac_man.match import Player
from bellmark.worlds.pac_man.rules import FOOD_POINTS, TURN_POINTS, WIN_POINTS, State

POLICIES = "learned", "nearest_food", "random"
TRAINING_STEPS = 1_000_000
# A round that lasts longer is cut short, and not won.
MOST_TURNS = 2_000


def train(game: Game | None = None, *, steps: int = TRAINING_STEPS, seed: int = 0) -> FittedPolicy:
    """Q-learning on the features; by default on the layout "school", where ghosts mostly chase."""
    learner = QLearning(
        approximator=Features(),
        step_size=Linear(0.01, 0.0001, require_count("steps", steps, 1)),
        explore=EpsilonGreedy(0.02),
    )
    simulator = require_game(game or Game("school", chase=0.8)).simulator()
    run = learn(
        simulator, learner, Discounted(0.95), steps=steps, seed=seed, episode_limit=MOST_TURNS
    )
    fitted: FittedPolicy = run.policies[0]
    return fitted


@cache
def policy(name: str) -> FittedPolicy:
    """One of `POLICIES`. "nearest_food" takes a shortest way to food, whatever lies on it."""
    if name not in POLICIES:
        raise ModelError(
            f"There is no policy {name!r}.{did_you_mean(name, POLICIES)} Give {listing(POLICIES)}."
        )
    if name == "learned":
        return train()
    weights = np.array(
        [name == "nearest_food" and each == "closeness of food" for each in FEATURES], float
    )
    view = view_of(Game("tiny").simulator(), None, False)
    return FittedPolicy(Features(), weights, view, is_stochastic=name == "random")


def following(fitted: FittedPolicy | str, seed: int | None = 0) -> Player:
    """A policy on features, or one of `POLICIES`, as a player for a `Match`."""
    given = policy(fitted) if isinstance(fitted, str) else fitted
    if not isinstance(given, FittedPolicy):
        raise ModelError(
            f"Give following a policy on features, not a {type(given).__name__}. A run has its "
            "`policies`, and pac_man.Solved() plays the exact optimum."
        )
    rng, on = random.Random(seed), cache(lambda game: given.on(game.simulator()))

    def choose(game: Game, state: State) -> int:
        chances = on(game).probabilities(state)
        return int(rng.choices([*chances], [*chances.values()])[0])

    return choose


class Solved:
    """A player for a `Match` that takes the best action. After a lost life it solves anew."""

    def __init__(self) -> None:
        self._solve = cache(lambda game, start: solve(model_of(game, start), Total()))
        self._game: Game | None = None
        # What the last action may have led to. To index millions of states by name would be slow.
        self._expected: dict[State, int] = {}

    def solution(self, game: Game) -> Solution:
        return self._solve(game, game.start)

    def __call__(self, game: Game, state: State) -> int:
        if game is not self._game or state not in self._expected:
            self._game, self._policy = game, self._solve(game, state).policy
            self._expected = {state: 0}
        mdp, pair = self._policy.mdp, self._policy.choices[self._expected[state]]
        arrivals = mdp.next_state[slice(*mdp.rows.first_outcome[pair : pair + 2])].tolist()
        self._expected = {mdp.states[arrival]: arrival for arrival in arrivals}
        return int(mdp.action_of(pair))


class Estimate(NamedTuple):
    """With a 95% interval."""

    value: float
    lower: float
    upper: float


class Record(NamedTuple):
    win_rate: Estimate
    score: Estimate


def record(player: Any, game: Game, *, games: int = 1_000, seed: int = 0) -> Record:
    """Of single rounds with one life. `player` is a policy, "solved", or one of `POLICIES`."""
    games = require_count("games", games, 2)
    world: MDP | Simulator = require_game(game).simulator()
    if isinstance(player, str) and player == "solved":
        world = model_of(game, game.start)
        player = solve(world, Total()).policy
    elif isinstance(player, str):
        player = policy(player)
    played = simulate(world, player, episodes=games, seed=seed, episode_limit=MOST_TURNS)
    last_points, scores = played.rewards[played.lengths.cumsum() - 1], played.returns()
    wins = int(np.count_nonzero(last_points == TURN_POINTS + FOOD_POINTS + WIN_POINTS))
    bounds = binomtest(wins, len(scores)).proportion_ci(method="wilson")
    mean, radius = float(scores.mean()), float(1.96 * scores.std(ddof=1) / len(scores) ** 0.5)
    return Record(
        Estimate(wins / len(scores), *map(float, bounds)),
        Estimate(mean, mean - radius, mean + radius),
    )
