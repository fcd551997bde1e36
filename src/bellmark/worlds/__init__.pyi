from .cards import blackjack as blackjack
from .control import cart_pole as cart_pole
from .control import mountain_car as mountain_car
from .grids import gridworld as gridworld
from .maintenance import machine_replacement as machine_replacement
from .mazes import maze as maze
from .pac_man.exact import pacman as pacman
from .pac_man.game import pacman_simulator as pacman_simulator
from .pathfinding import moving_ai as moving_ai
from .queues import access_control as access_control
from .queues import queue_control as queue_control
from .racing import racetrack as racetrack
from .stock import car_rental as car_rental
from .stock import inventory as inventory
from .textbook_grids import cliff as cliff
from .textbook_grids import corner_grid as corner_grid
from .textbook_grids import dyna_maze as dyna_maze
from .textbook_grids import four_by_three as four_by_three
from .textbook_grids import jump_grid as jump_grid
from .textbook_grids import windy as windy
from .tic_tac_toe.response import tictactoe as tictactoe
from .walks import gambler as gambler
from .walks import random_walk as random_walk
from .walks import short_corridor as short_corridor

__all__: list[str]
