"""The games, in the terminal and as replays."""
