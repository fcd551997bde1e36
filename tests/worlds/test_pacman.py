"""Pac-Man's rules against a naive copy in rows, columns and sets, which shares no code."""

import pickle
from collections import Counter
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bellmark as bm
from bellmark.worlds import pac_man
from bellmark.worlds.pac_man.layout import LAYOUTS
from bellmark.worlds.pac_man.rules import LOST, PLAYING, WON

pytestmark = pytest.mark.filterwarnings("error:This simulator runs at the speed of Python")

UP, RIGHT, DOWN, LEFT, STAY = range(5)
SHIFTS = (-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)
TINY = "%%%%%%%\n%P   .%\n% % % %\n%. G o%\n%%%%%%%"
CROWDED = "%%%%%%\n%Po .%\n% %% %\n%G .G%\n%%%%%%"
TUNNEL = "%%%%%\n.P%G.\n%o  %\n%%% %\n%%%%%"
CAGED = "%%%%%%%\n%.P.%G%\n%%%%%%%"
ALONE = "%%%%%%\n%. P.%\n%%%%%%"


def naive_model(text, chase, fright):
    rows = text.split("\n")

    def where(symbols):
        return [(r, c) for r, row in enumerate(rows) for c, s in enumerate(row) if s in symbols]

    def moves(place):
        ends = [((place[0] + r) % len(rows), (place[1] + c) % len(rows[0])) for r, c in SHIFTS]
        return {move: end for move, end in enumerate(ends) if rows[end[0]][end[1]] != "%"}

    @cache
    def distance(start, goal):
        reached = {start}
        for steps in range(99):
            if goal in reached:
                return steps
            reached = {end for place in reached for end in moves(place).values()}
        return 99

    def ghost_moves(pacman, place, heading, timer):
        ways = {move: end for move, end in moves(place).items() if move != STAY}
        if timer < 0 or timer % 2 == 1 or not ways:
            return [(place, heading, 1)]
        back = {UP: DOWN, DOWN: UP, LEFT: RIGHT, RIGHT: LEFT}.get(heading)
        ways = {move: end for move, end in ways.items() if move != back} or ways
        aim = (max if timer else min)(distance(end, pacman) for end in ways.values())
        best = [move for move, end in ways.items() if distance(end, pacman) == aim]
        return [
            (end, move, (1 - chase) / len(ways) + chase * (move in best) / len(best))
            for move, end in ways.items()
        ]

    def meet(pacman, ghost, home):
        if ghost[0] != pacman or ghost[2] < 0:
            return ghost, 0
        return ((home, STAY, -4), 200) if ghost[2] else (None, -500)

    def ghosts_turn(pacman, moved, waiting):
        if not waiting:
            yield moved, 1, 0
            return
        timer = waiting[0][2] - int(np.sign(waiting[0][2]))
        for place, heading, chance in ghost_moves(pacman, *waiting[0]):
            ghost, points = meet(pacman, (place, heading, timer), where("G")[len(moved)])
            rest = ghosts_turn(pacman, (*moved, ghost), waiting[1:]) if ghost else [(None, 1, 0)]
            yield from ((ghosts, chance * p, points + more) for ghosts, p, more in rest)

    def turn(pacman, ghosts, food, capsules):
        points = -1 + 10 * (pacman in food)
        if food == {pacman}:
            return [("won", 1, points + 500)]
        if pacman in capsules:
            ghosts = [(place, way, fright if timer >= 0 else timer) for place, way, timer in ghosts]
        met = []
        for ghost, home in zip(ghosts, where("G"), strict=True):
            ghost, more = meet(pacman, ghost, home)
            met, points = [*met, ghost], points + more
            if ghost is None:
                return [("lost", 1, points)]
        left = food - {pacman}, capsules - {pacman}
        return [
            ("lost" if moved is None else (pacman, moved, *left), chance, points + more)
            for moved, chance, more in ghosts_turn(pacman, (), met)
        ]

    def outcomes(state):
        for action, end in {} if isinstance(state, str) else moves(state[0]).items():
            yield from ((action, *outcome) for outcome in turn(end, *state[1:]))

    ghosts = tuple((place, STAY, 0) for place in where("G"))
    start = *where("P"), ghosts, frozenset(where(".")), frozenset(where("o"))
    return bm.from_function(outcomes, start)


@pytest.mark.parametrize(
    ("text", "chase", "fright"),
    [
        (TINY, 0, 12),
        (TINY, 0.7, 5),
        (CROWDED, 0.3, 4),
        (CROWDED, 1, 0),
        (TUNNEL, 0.5, 6),
        (CAGED, 0.5, 3),
        (ALONE, 0, 3),
    ],
)
def test_the_model_is_the_naive_one(text, chase, fright):
    mdp, naive = (
        bm.worlds.pacman(text, chase=chase, fright=fright),
        naive_model(text, chase, fright),
    )
    assert mdp.pair_count == naive.pair_count
    for measure in bm.solve, lambda m, c: bm.evaluate(m, bm.Policy.uniform(m), c):
        ours, theirs = (measure(each, bm.Discounted(0.95)) for each in (mdp, naive))
        assert ours.start_value == pytest.approx(theirs.start_value, rel=1e-5)
        live = np.sort(ours.values[~mdp.terminal]), np.sort(theirs.values[~naive.terminal])
        assert live[0] == pytest.approx(live[1], rel=1e-5, abs=1e-3)


def test_a_score_by_hand():
    # Right for the near food, and three cells back for the last.
    assert bm.solve(bm.worlds.pacman(ALONE), bm.Total()).start_value == pytest.approx(520 - 4)
    doomed = bm.worlds.pacman("%%%%%%\n%P G.%\n%%%%%%", chase=1)
    assert bm.solve(doomed, bm.Reach(label="win")).start_value == 0


def test_a_turn_draws_from_the_models_outcomes():
    game, mdp = pac_man.Game(CROWDED, chase=0.3), bm.worlds.pacman(CROWDED, chase=0.3)
    rng, ends = np.random.default_rng(0), {WON: mdp.states[1], LOST: mdp.states[2]}
    for action in game.actions(game.start):
        turns = [game.turn(game.start, action, rng) for _ in range(2_000)]
        drawn = Counter((ends.get(status, state), points) for state, points, status in turns)
        expected = Counter()
        for outcome in mdp.outcomes(game.start, action):
            expected[outcome.next_state, outcome.reward] += 2_000 * outcome.probability
        assert dict(drawn) == pytest.approx(dict(expected), abs=90)


@pytest.mark.long
def test_a_million_states_are_solved_and_the_rules_score_that_value():
    game, player = pac_man.Game("small", chase=0.4), pac_man.Solved()
    solution = player.solution(game)
    lower, upper = solution.start_bounds
    assert len(solution.mdp.states) > 1_000_000
    assert upper - lower < 1e-3
    scores = [
        pac_man.Match([game], lives=1, seed=seed).play(player)[-1].score for seed in range(1_000)
    ]
    assert np.std(scores) > 1
    assert abs(np.mean(scores) - lower) < 4 * np.std(scores) / 1_000**0.5


def test_the_compiled_simulator_scores_the_solved_value():
    solution = bm.solve(bm.worlds.pacman(CROWDED, chase=0.3), bm.Total())
    record = pac_man.record(solution.policy, pac_man.Game(CROWDED, chase=0.3), games=3_000)
    assert record.score.value == pytest.approx(solution.start_value, abs=np.ptp(record.score))
    wins = bm.evaluate(solution.mdp, solution.policy, bm.Reach(label="win")).start_value
    assert record.win_rate.value == pytest.approx(wins, abs=np.ptp(record.win_rate))


def test_a_tabular_learner_is_graded_against_the_exact_answer():
    mdp = bm.worlds.pacman("tiny", chase=0.4)
    learner = bm.QLearning(explore=bm.EpsilonGreedy(0.3))
    run = bm.learn(mdp, learner, bm.Discounted(0.99), steps=4_000_000, episode_limit=200)
    assert run.gap[0, -1] < 0.01 < run.gap[0, 0]


@pytest.mark.parametrize("layout", ["medium", "large"])
def test_one_learned_policy_plays_layouts_that_it_never_saw(layout):
    assert pac_man.record("learned", pac_man.Game(layout)).win_rate.lower > 0.9
    learned, nearest, random = (
        pac_man.record(name, pac_man.Game(layout, chase=0.8), games=300)
        for name in ("learned", "nearest_food", "random")
    )
    assert learned.win_rate.lower > nearest.win_rate.upper + 0.3
    assert learned.score.lower > nearest.score.upper
    assert nearest.score.lower > random.score.upper


def test_nearest_food_takes_a_shortest_way():
    game = pac_man.Game("%%%%%%%%\n%.   P.%\n%%%%%%%%")
    frames = pac_man.Match([game]).play(pac_man.following(pac_man.policy("nearest_food")))
    assert [frame.heading for frame in frames[1:]] == [RIGHT] + [LEFT] * 5


def test_a_match_keeps_its_score_and_what_was_eaten():
    trap, easy = pac_man.Game("%%%%%%%\n%P. G.%\n%%%%%%%", chase=1), pac_man.Game(ALONE)
    match = pac_man.Match([easy, trap], lives=2)
    for action in RIGHT, LEFT, LEFT, LEFT:
        match.advance(action)
    assert (match.now.status, match.now.score, match.now.is_last) == (WON, 516, False)
    frames = match.play(lambda game, state: RIGHT)
    starts = [frame for frame in frames if not frame.turn]
    assert [(frame.round, frame.lives) for frame in starts] == [(1, 2), (2, 2), (2, 1)]
    assert trap.text(starts[-1].state) == "%%%%%%%\n%P  G.%\n%%%%%%%"
    assert (frames[-1].lives, frames[-1].score) == (0, 516 + 10 - 2 * 502)
    with pytest.raises(bm.ModelError, match="The game is over"):
        match.advance()


def test_a_player_that_never_moves_loses():
    frames = pac_man.Match([pac_man.Game(ALONE)], lives=1).play(lambda game, state: STAY)
    assert [frame.status for frame in frames[-2:]] == [PLAYING, LOST]


def test_the_solved_player_goes_on_after_a_lost_life():
    game = pac_man.Game("%%%%%%%\n%P. G.%\n%%%%%%%")
    ends = [pac_man.Match([game], seed=seed).play(pac_man.Solved())[-1] for seed in range(3)]
    assert all(end.is_last for end in ends)
    assert min(end.lives for end in ends) < 2


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_drawn_as_it_was_read(name):
    game = pac_man.Game(name)
    assert game.text(game.start).split("\n") == [line.text for line in game.layout.drawn.page.lines]


@pytest.mark.parametrize(
    "saved",
    [
        TINY.replace("\n", "\r\n").encode("utf-8-sig"),
        TINY.encode("utf-16"),
        ("\n" + TINY.replace("\n", "  \n") + "\n\n").encode(),
        TINY.replace("G", "1").encode(),
    ],
)
def test_a_file_as_people_save_it(saved, tmp_path):
    (path := tmp_path / "mine.lay").write_bytes(saved)
    assert np.array_equal(pac_man.Game(path).table, pac_man.Game("tiny").table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%%%%\n%P.%\n%%%", "line 3: the row has a width of 3"),
        ("%%%%%\n%P.x%\n%%%%%", r"line 2, cell \(1, 3\): 'x' has no meaning"),
        ("%%%%\n%P.%\n%P %\n%%%%", r"line 3, cell \(2, 1\): this is a second Pac-Man"),
        ("%%%%\n%G.%\n%%%%", "has no Pac-Man 'P'"),
        ("%%%%\n%Po%\n%%%%", "has no food"),
        ("%%%%\n%P.%\n%%%%\n%.%%\n%%%%", "line 4, .* cannot reach this food"),
        ("P.\n" + "GG\n" * 5, "line 6, .* one ghost too many"),
        ("P" + "." * 49 + ("\n" + "." * 50) * 40, "line 33, .* passes 1,600 free cells"),
        ("medum", "Did you mean 'medium'"),
        ("missing.lay", "Cannot read missing.lay"),
    ],
    ids=range(10),
)
def test_a_malformed_layout_gets_its_line_and_cause(text, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.worlds.pacman_simulator(text)


@pytest.mark.parametrize(
    ("layout", "most", "size"),
    [
        ("medium", 5_000_000, "5,000,000 states, by a rough count"),
        ("arcade", 5_000_000, "5,000,000 states, by a rough count"),
        ("tiny", 1_000, r"1,000 states\."),
    ],
)
def test_a_layout_too_large_says_what_to_use(layout, most, size):
    with pytest.raises(bm.ModelError, match=f"more than {size}.* pacman_simulator"):
        bm.worlds.pacman(layout, max_states=most)


@pytest.mark.parametrize(
    ("text", "chase"),
    [
        ("%%%%%%%%%%%%%%%\n%P . . . . %GG%\n% %%%%.%%% %%%%\n% . . . . .%GG%\n%%%%%%%%%%%%%%%", 0),
        ("%%%%%%%%%%%%%%\n%....P....   %\n% %%%%.%%%%% %\n%  ...   GGGG%\n%%%%%%%%%%%%%%", 1),
    ],
    ids=["penned", "always chasing"],
)
def test_ghosts_that_add_few_states_do_not_get_a_layout_refused(text, chase):
    assert len(bm.worlds.pacman(text, chase=chase).states) < 100_000


@pytest.mark.parametrize("end", ["", " ", "   "])
def test_a_tunnel_may_be_blank_on_both_sides(end):
    game = pac_man.Game(f"%%%%%\n P%.{end}\n%%%%%")
    assert game.text(game.start) == "%%%%%\n P%. \n%%%%%"
    frames = pac_man.Match([game]).play(pac_man.following("nearest_food"))
    assert [frame.heading for frame in frames[1:]] == [LEFT] * 3


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda game: pac_man.Game(TINY.split()), "its rows as one string"),
        (lambda game: pac_man.Match(["tiny"]), "'tiny' is not a Game"),
        (lambda game: pac_man.record("random", "tiny"), "'tiny' is not a Game"),
        (lambda game: pac_man.train("tiny"), "'tiny' is not a Game"),
        (lambda game: pac_man.Match([game]).play("learned"), "Give pac_man.following"),
        (lambda game: pac_man.following({}), "a policy on features, not a dict"),
        (lambda game: game.text(bm.worlds.pacman("tiny").states[WON]), "round that is won"),
        (lambda game: game.scene(bm.worlds.pacman("tiny").states[LOST]), "round that is lost"),
    ],
)
def test_the_wrong_kind_of_thing_gets_a_message(use, message):
    with pytest.raises(bm.ModelError, match=message):
        use(pac_man.Game("tiny"))


def test_a_simulator_can_be_sent_to_another_process():
    simulator = pickle.loads(pickle.dumps(bm.worlds.pacman_simulator("tiny")))
    assert simulator.reset(None, simulator.parameters) == pac_man.Game("tiny").start


def test_the_environment_passes_gymnasiums_check():
    check_env(gymnasium.make("bellmark.envs:PacMan-v0", layout="tiny").unwrapped)


def test_the_environment_pays_the_solved_value_and_shows_the_state():
    env = gymnasium.make("bellmark.envs:PacMan-v0", layout="tiny", chase=0.4, render_mode="ansi")
    solution, scores = bm.solve(bm.worlds.pacman("tiny", chase=0.4), bm.Total()), []
    for seed in range(300):
        (planes, info), score, ended = env.reset(seed=seed), 0, False
        while not ended:
            shown = np.array([[*row] for row in env.render().split("\n")])
            assert np.array_equal(planes[3], shown == "P")
            assert planes[1][shown == "."].all()
            assert not planes[1:3, (shown == " ") | (shown == "P")].any()
            assert planes[6:].sum(axis=0)[(shown == "G") | (shown == "g")].all()
            assert np.flatnonzero(info["action_mask"]).tolist() == [
                *solution.mdp.actions(info["state"])
            ]
            planes, points, ended, _, info = env.step(solution.policy[info["state"]])
            score += points
        scores.append(score)
        assert info["won"]
    assert abs(np.mean(scores) - solution.start_value) < 4 * np.std(scores) / 300**0.5
    with pytest.raises(bm.ModelError, match="7 is not an action"):
        env.step(7)
