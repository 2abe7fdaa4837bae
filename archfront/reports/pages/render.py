"""Render the Jinja templates of HTML pages. Scripts and styles are inlined, so a page opens offline."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from archfront.common.amounts import readable


def render(template: str, **variables: Any) -> str:
    """Render a template of this package, with its variables escaped."""
    return _environment().get_template(template).render(**variables)


@cache
def _environment() -> Environment:
    loader = PackageLoader("archfront.reports.pages", "")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["readable"] = readable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["inline"] = lambda package, name: files(package).joinpath(name).read_text(encoding="utf-8")
    return environment
