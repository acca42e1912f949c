"""Renders the reports' web pages. They hold no script and fetch nothing."""

from pathlib import Path

import jinja2

from steerer.utils.text import well_formed


def render(template: Path, **values: object) -> str:
    """Fill a template, which may use those here. Values are escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return well_formed(environment.get_template(template.name).render(**values))
