"""Plots as images that a page can hold."""

import base64
import io
import warnings
from typing import Any

import matplotlib as mpl
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# An artist with more marks than this is kept as pixels.
MOST_MARKS = 2500
# The browser sets the text, so a name in any script can be read.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "bellmark"}


def image_of(figure: Figure) -> str:
    """A data address."""
    for axes in figure.axes:
        for artist in *axes.lines, *axes.collections:
            artist.set_rasterized(_marks(artist) > MOST_MARKS)
    picture = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getbuffer()).decode()


def _marks(artist: Line2D | Collection) -> int:
    points: Any = artist.get_xydata() if isinstance(artist, Line2D) else artist.get_offsets()
    return len(points)
