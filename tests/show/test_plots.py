"""What the plots draw."""

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import bellmark as bm


def test_a_curve_is_the_mean_inside_students_interval():
    run = bm.learn(
        bm.worlds.cliff(), bm.Sarsa(), bm.Discounted(0.9), episodes=60, runs=8, checkpoints=3
    )
    gaps, returns = bm.plot(run).axes
    assert_allclose(gaps.lines[0].get_xydata(), np.c_[[20, 40, 60], run.gap.mean(axis=0)])
    corners = returns.collections[0].get_paths()[0].vertices
    last = corners[corners[:, 0] == 60, 1]
    interval = stats.ttest_1samp(run.returns[:, -1], 0).confidence_interval()
    assert_allclose([last.min(), last.max()], interval)


def test_a_grid_shows_its_values_and_arrows():
    solution = bm.solve(bm.worlds.corner_grid(), bm.Total())
    axes = bm.plot(solution).axes[0]
    assert_array_equal(axes.images[-1].get_array()[0], [0, -1, -2, -3])
    (arrows,) = [each for each in axes.collections if isinstance(each, Quiver)]
    assert arrows.N == 14
    assert arrows.U[0] < 0 == arrows.V[0]


def test_names_stay_text(tmp_path):
    run = bm.learn(bm.worlds.cliff(), bm.QLearning(), bm.Total(), steps=100)
    figure = bm.plot({r"$\broken{ and $": run}, tmp_path / "curve.svg")
    assert figure.legends[0].texts[0].get_text().startswith(r"$\broken{ and $")


def test_what_cannot_be_plotted():
    with pytest.raises(bm.ModelError, match="cannot be plotted"):
        bm.plot(bm.worlds.cliff())


def test_a_variant_has_one_colour_in_both_panels_of_a_sweep():
    learners, grid = [bm.QLearning(), bm.Sarsa()], {"step_size": [0.5, 0.1]}
    sweep = bm.compare(
        bm.worlds.cliff(), learners, bm.Discounted(0.9), grid=grid, steps=4000, runs=3
    )
    curves, study = bm.plot(sweep).axes
    ends = {to_hex(line.get_color()): line.get_ydata()[-1] for line in curves.lines}
    points = {
        to_hex(colour): height
        for dots in study.findobj(PathCollection)
        for colour, (_, height) in zip(dots.get_facecolor(), dots.get_offsets(), strict=True)
    }
    assert len(ends) == 4
    assert points == pytest.approx(ends)
    assert not {to_hex(line.get_color()) for line in study.lines} & {*ends}


def test_too_many_states_for_dots_are_all_counted():
    count = 30_001
    for rewards in np.arange(count) % 7.0, np.full(count, 1e18), np.zeros(count):
        mdp = bm.from_pairs(sparse.eye_array(count), rewards, np.arange(count))
        solution = bm.solve(mdp, bm.Discounted(0.5))
        for thing in solution, solution.policy:
            assert bm.plot(thing).axes[0].collections[0].get_array().sum() == count


def test_a_notebook_shows_a_figure_without_pyplot():
    figure = bm.plot(bm.solve(bm.worlds.corner_grid(), bm.Total()))
    assert figure._repr_png_().startswith(b"\x89PNG")
