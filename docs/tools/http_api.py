"""The routes, from the OpenAPI document that the API serves."""

import tempfile
from pathlib import Path

from docs.tools.markup import prose, table
from skerry.scheduler.api.app import create_app
from skerry.scheduler.api.resources import Resources
from skerry.schema.settings import Settings


def document():
    with tempfile.TemporaryDirectory() as home:
        # Named outright, so that the environment cannot point this at a real database or store.
        settings = Settings(home=Path(home), database_url=None, artifacts=None)
        return create_app(Resources.open(settings)).openapi()


def row(path, method, operation):
    query = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
    text = operation.get("description") or f"{operation['summary']}."
    if not operation.get("security"):
        text += " Needs no token."
    return f"`{method.upper()} {path}`", prose(text), ", ".join(f"`{name}`" for name in query)


def routes():
    paths = document()["paths"]
    rows = [row(path, *each) for path, item in paths.items() for each in item.items()]
    return table(["Route", "Does", "Query"], rows)
