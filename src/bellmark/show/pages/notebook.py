"""What a result's `_repr_html_` gives."""

from bellmark.show.pages.outlines import outline_of
from bellmark.show.pages.rendering import templates


def notebook_html(result: object) -> str:
    """The answer and the short tables. With no script or style sheet, it shows in any viewer."""
    return templates.get_template("notebook.html").render(outline=outline_of(result))
