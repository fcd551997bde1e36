"""Pac-Man as pictures, and a game as an animated GIF."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, replacing, require_writable
from bellmark.show.games import pacman_look as look
from bellmark.worlds.pac_man.game import Game, Place
from bellmark.worlds.pac_man.layout import SHIFTS
from bellmark.worlds.pac_man.match import Frame
from bellmark.worlds.pac_man.rules import LOST, PLAYING

# A square's side in pixels. Shapes are drawn `_FINE` times larger, and shrunk to smooth them.
TILE, _FINE = 20, 4
_SIDE, _SPRITE = TILE * _FINE, 24
_TURN_MS, _PAUSE_MS = 120, 900
# Pillow holds every picture until the file is written, at a byte for each pixel.
MOST_PIXELS = 600_000_000


def save_gif(frames: Sequence[Frame], path: PathLike) -> None:
    """Write a replay, whole or not at all. Of a game too long to hold, it keeps the end."""
    require_writable(path, [".gif"])
    if not frames:
        raise ModelError("There are no frames to save. Give those of a Match.")
    sizes = [_walls(game).size for game in {frame.game for frame in frames}]
    width, height = np.max(sizes, axis=0).tolist()
    room = MOST_PIXELS // (width * height)
    if len(frames) > room:
        warnings.warn(f"{path} holds only the last {room:,} turns.", stacklevel=2)
    shots = list(_shots(frames[-room:], is_smooth=2 * len(frames) <= room))
    palette, box = _palette(), (0, 0, width, height)
    pictures = (
        picture(*shot[:2]).crop(box).quantize(palette=palette, dither=Image.Dither.NONE)
        for shot in shots
    )
    with replacing(path) as file:
        durations = [shot[2] for shot in shots]
        next(pictures).save(
            file, "GIF", save_all=True, append_images=pictures, duration=durations, loop=0
        )


def _shots(frames: Sequence[Frame], is_smooth: bool) -> Iterator[tuple[Frame, Frame | None, int]]:
    """A frame, the next one if the picture lies halfway to it, and the milliseconds."""
    for frame, after in pairwise([*frames, None]):
        assert frame is not None
        is_moving = frame.status == PLAYING and after is not None
        share = _TURN_MS // 2 if is_smooth else _TURN_MS
        yield frame, None, share if is_moving and frame.turn else _PAUSE_MS
        if is_moving and is_smooth:
            yield frame, after, share


def picture(frame: Frame, towards: Frame | None = None) -> Image.Image:
    """The frame, or the moment halfway from it to another."""
    image, scene = _walls(frame.game).copy(), frame.game.scene(frame.state)
    later = towards or frame
    goal = frame.game.scene(later.state)

    def put(sprite: Image.Image, place: Place, target: Place) -> None:
        # Through a tunnel or home to recover, there is no halfway.
        is_near = abs(place[0] - target[0]) + abs(place[1] - target[1]) == 1
        row, column = ((a + b) / 2 if is_near else a for a, b in zip(place, target, strict=True))
        edge = (TILE - sprite.width) // 2
        image.paste(sprite, (int(column * TILE) + edge, int((row + 1) * TILE) + edge), sprite)

    for places, width in (scene.food, 4), (scene.capsules, 12):
        for place in places:
            put(_dot(width), place, place)
    is_chewing = goal.pacman != scene.pacman
    mouth = 130 if frame.status == LOST else 8 if is_chewing else 42
    put(_pacman(later.heading, mouth), scene.pacman, goal.pacman)
    for number, (ghost, moved) in enumerate(zip(scene.ghosts, goal.ghosts, strict=True)):
        colour = None if ghost.timer < 0 else look.ghost_colour(number, ghost)
        put(_ghost(colour, moved.heading, ghost.timer > 0), ghost.place, moved.place)

    draw, banner, middle = ImageDraw.Draw(image), look.banner(frame), TILE * 0.65
    draw.text((TILE / 2, middle), str(frame.score), look.WHITE, _font(), "lm")
    caption = banner if banner and not towards else f"Round {frame.round}"
    draw.text((image.width / 2, middle), caption, look.PACMAN, _font(), "mm")
    spare = _pacman(1, 42).resize((12, 12), Image.Resampling.LANCZOS)
    have_room = frame.lives <= image.width // 50
    for life in range(frame.lives if have_room else 1):
        image.paste(spare, (image.width - 20 - 13 * life, 7), spare)
    if not have_room:
        draw.text((image.width - 22, middle), str(frame.lives), look.WHITE, _font(), "rm")
    return image


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


@cache
def _palette() -> Image.Image:
    """A few shades of each colour. So few compress well."""
    colours = look.WALL, look.FOOD, look.PACMAN, look.FRIGHTENED, look.WHITE, *look.GHOSTS
    shades = np.array([ImageColor.getrgb(each) for each in colours])[:, None] * [[1], [2], [3]] // 3
    palette = Image.new("P", (1, 1))
    palette.putpalette([0, 0, 0, *shades.ravel().tolist()])
    return palette


@lru_cache(maxsize=4)
def _walls(game: Game) -> Image.Image:
    """With a row above for the score."""
    walls = game.layout.walls
    image = Image.new("RGB", (walls.shape[1] * _SIDE, (walls.shape[0] + 1) * _SIDE))
    draw, padded = ImageDraw.Draw(image), np.pad(walls, (0, 1))
    right, down = walls & padded[:-1, 1:], walls & padded[1:, :-1]
    blocks = right & down & padded[1:, 1:]
    for colour, half in (look.WALL, _SIDE // 4), ("black", _SIDE // 4 - 2 * _FINE):
        for kind, wide, tall in (walls, 0, 0), (right, 1, 0), (down, 0, 1), (blocks, 1, 1):
            for y, x in ((np.argwhere(kind) + np.array([1.5, 0.5])) * _SIDE).tolist():
                box = x - half, y - half, x + wide * _SIDE + half - 1, y + tall * _SIDE + half - 1
                draw.rounded_rectangle(box, half * 0.9, colour)
    return image.reduce(_FINE)


def _canvas(width: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGBA", (width * _FINE, width * _FINE))
    return image, ImageDraw.Draw(image)


@cache
def _dot(width: int) -> Image.Image:
    image, draw = _canvas(width)
    draw.ellipse((0, 0, image.width - 1, image.width - 1), look.FOOD)
    return image.reduce(_FINE)


@cache
def _pacman(heading: int, mouth: int) -> Image.Image:
    image, draw = _canvas(_SPRITE)
    facing = 90 * (heading - 1)
    draw.pieslice((4, 4, 91, 91), facing + mouth, facing - mouth, look.PACMAN)
    return image.reduce(_FINE)


@cache
def _ghost(colour: str | None, heading: int, is_frightened: bool) -> Image.Image:
    """With no colour, it is only its eyes."""
    image, draw = _canvas(_SPRITE)
    if colour:
        draw.pieslice((8, 4, 87, 83), 180, 360, colour)
        hem = [(87 - 79 * at / 6, 78 if at % 2 else 92) for at in range(7)]
        draw.polygon([(8, 43), (87, 43), *hem], colour)
    down, across = SHIFTS[heading]
    for x in 31, 64:
        if is_frightened:
            draw.circle((x, 40), 7, look.FOOD)
        else:
            draw.circle((x, 40), 13, look.WHITE)
            draw.circle((x + 6 * across, 40 + 6 * down), 7, look.WALL)
    return image.reduce(_FINE)
