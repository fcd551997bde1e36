"""Classic control: simulators of continuous states, with Gymnasium's constants."""

import math
from typing import Annotated, Any

import numpy as np

from bellmark.jit import inlined
from bellmark.model.simulator import Simulator
from bellmark.worlds.catalogue import world
from bellmark.worlds.parameters import whole

Limit = Annotated[int, whole(0, 10**15)]
Cart = tuple[float, float, float, float, int]
Car = tuple[float, float, int]

GRAVITY, PUSH, TICK = 9.8, 10.0, 0.02
TOTAL_MASS, POLE_MASS, HALF_POLE = 1.1, 0.1, 0.5
TRACK_END, FALLEN = 2.4, math.radians(12)

LEFT_WALL, HILLTOP, RIGHT_WALL, TOP_SPEED = -1.2, 0.5, 0.6, 0.07
THRUST, SLOPE = 0.001, 0.0025


@world("--learner ppo --discount 0.99", command="learn")
def cart_pole(*, limit: Limit = 500) -> Simulator:
    """Balance a pole on a cart, as in Gymnasium's CartPole-v1.

    A state is (position, velocity, angle, angular velocity, steps so far), and the first four are
    its features. Action 0 pushes left, and 1 right. Each step pays 1, until the pole has fallen 12
    degrees or the cart has left the track.

    Parameters:
        limit: The steps after which an episode is cut short; 0 for never.
    """
    reach = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf])
    return Simulator(
        _place_cart, _push, (0, 1), features=_motion, bounds=(-reach, reach), parameters=[limit]
    )


@inlined
def _place_cart(rng: np.random.Generator, _: Any) -> Cart:
    near = 0.05
    position, velocity = rng.uniform(-near, near), rng.uniform(-near, near)
    return position, velocity, rng.uniform(-near, near), rng.uniform(-near, near), 0


@inlined
def _push(state: Cart, action: int, _: Any, limit: Any) -> tuple[Cart, float, bool, bool]:
    position, velocity, angle, spin, steps = state
    cosine, sine = math.cos(angle), math.sin(angle)
    drive = ((PUSH if action else -PUSH) + POLE_MASS * HALF_POLE * spin**2 * sine) / TOTAL_MASS
    inertia = HALF_POLE * (4 / 3 - POLE_MASS * cosine**2 / TOTAL_MASS)
    torque = (GRAVITY * sine - cosine * drive) / inertia
    acceleration = drive - POLE_MASS * HALF_POLE * torque * cosine / TOTAL_MASS
    position, angle = position + TICK * velocity, angle + TICK * spin
    after = position, velocity + TICK * acceleration, angle, spin + TICK * torque, steps + 1
    return after, 1.0, abs(position) > TRACK_END or abs(angle) > FALLEN, steps + 1 == limit[0]


@inlined
def _motion(state: Any, _: Any) -> Any:
    return state[:-1]


@world("--learner sarsa --approximator tiles --epsilon 0 --total", command="learn")
def mountain_car(*, limit: Limit = 200) -> Simulator:
    """Rock a weak car up a hill (Sutton and Barto, example 10.1), as in MountainCar-v0.

    A state is (position, velocity, steps so far), and the first two are its features. Action 0
    reverses, 1 coasts and 2 drives forward. Each step pays -1, until the car is at the top.

    Parameters:
        limit: The steps after which an episode is cut short; 0 for never.
    """
    bounds = (LEFT_WALL, -TOP_SPEED), (RIGHT_WALL, TOP_SPEED)
    return Simulator(_park, _drive, (0, 1, 2), features=_motion, bounds=bounds, parameters=[limit])


@inlined
def _park(rng: np.random.Generator, _: Any) -> Car:
    return rng.uniform(-0.6, -0.4), 0.0, 0


@inlined
def _drive(state: Car, action: int, _: Any, limit: Any) -> tuple[Car, float, bool, bool]:
    position, velocity, steps = state
    velocity += (action - 1) * THRUST - SLOPE * math.cos(3 * position)
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(position + velocity, LEFT_WALL), RIGHT_WALL)
    velocity = max(velocity, 0.0) if position == LEFT_WALL else velocity
    has_arrived = position >= HILLTOP and velocity >= 0
    return (position, velocity, steps + 1), -1.0, has_arrived, steps + 1 == limit[0]
