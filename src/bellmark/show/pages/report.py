"""`report`: a result as one HTML page that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, replacing, require_writable
from bellmark.show.pages.outlines import Outline, outline_of
from bellmark.show.pages.packing import pack
from bellmark.show.pages.pictures import image_of
from bellmark.show.pages.rendering import templates
from bellmark.show.pages.settings import versions
from bellmark.show.plots import plot

REPORT_FORMATS = (".html", ".htm")


def report(
    result: Any,
    path: PathLike,
    *,
    title: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Write a page with the answer, its plots, its rows, and what is needed to repeat it.

    `result` is from `solve`, `evaluate`, `learn`, `compare`, `bandits` or `offline`, or is
    {name: run}. `settings` are listed with the result's own: its data's file, say, or a commit.
    """
    require_writable(path, REPORT_FORMATS)
    outline = outline_of(result)
    images, remarks = _images(outline)
    sheets = {sheet.caption: (sheet.remark, pack(sheet)) for sheet in outline.sheets()}
    given = [(str(name), str(setting)) for name, setting in (settings or {}).items()]
    written = {"Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    script = _asset("table.js")
    page = templates.get_template("report.html").generate(
        outline=outline,
        title=title,
        images=images,
        remarks=[*outline.remarks, *remarks],
        sheets=sheets,
        settings=[*given, *(outline.settings() | versions() | written).items()],
        style=_asset("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.writelines(part.encode() for part in page)


def _images(outline: Outline) -> tuple[dict[str, Markup], list[str]]:
    """Under their captions; and why any is missing."""
    images, remarks = {}, []
    for caption, thing in outline.drawn().items():
        try:
            images[caption] = Markup(image_of(plot(thing), outline.summary.answer))
        except ModelError as error:
            remarks.append(str(error))
    return images, remarks


def _asset(name: str) -> Markup:
    return Markup((files("bellmark.show.pages") / "templates" / name).read_text("utf-8"))
