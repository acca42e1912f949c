"""Renders the reports' web pages. They hold no script and fetch nothing."""

from pathlib import Path

import jinja2

from steerer.evaluation import wording
from steerer.evaluation.conclusion import faults, remarks
from steerer.evaluation.side_conditions import actions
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
    environment.globals.update(wording=wording, remarks=remarks, faults=faults, actions=actions)
    return well_formed(environment.get_template(template.name).render(**values))
