from .game import Game as Game
from .game import Scene as Scene
