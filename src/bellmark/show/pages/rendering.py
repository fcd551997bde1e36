"""The templates, which escape all that they are given."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from bellmark.show.text import END_ROWS, printable

templates = Environment(
    loader=PackageLoader("bellmark.show.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda shown: printable(shown) if type(shown) is str else shown,
)
templates.globals["END_ROWS"] = END_ROWS
