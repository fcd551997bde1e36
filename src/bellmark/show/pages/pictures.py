"""Plots as images that a page can hold."""

import base64
import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# An artist with more marks than this is kept as pixels.
MOST_MARKS = 1500
# The browser sets the text, so a name in any script can be read.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "bellmark"}


def image_of(figure: Figure, said: str) -> str:
    """A data address. A title that only repeats what the page has `said` is left out."""
    if figure.get_suptitle().split() == said.split():
        figure.suptitle("", visible=False)
    for axes in figure.axes:
        if axes.get_title() in (said, "Policy"):
            axes.set_title("")
        for artist in *axes.lines, *axes.collections:
            artist.set_rasterized(bool(artist.get_rasterized()) or _marks(artist) > MOST_MARKS)
    picture = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getbuffer()).decode()


def _marks(artist: Any) -> int:
    if isinstance(artist, Line2D):
        return len(artist.get_path())
    return max([np.shape(artist.get_offsets())[0], *map(len, artist.get_paths())])
