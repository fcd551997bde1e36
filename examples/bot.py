"""A tic-tac-toe player that likes the centre and never blocks.

Usage: bellmark play tictactoe --against examples/bot.py:move
"""

FAVOURITES = (4, 0, 2, 6, 8, 1, 3, 5, 7)


def move(board):
    return next(cell for cell in FAVOURITES if board[cell] == ".")
