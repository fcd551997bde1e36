from .loading import build as build
from .loading import read as read
from .loading import split as split
from .ranks import together as together
from .solution import SplitSolution as SplitSolution
from .solving import solve as solve
from .split_mdp import SplitMDP as SplitMDP
