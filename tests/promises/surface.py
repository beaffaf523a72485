"""Everything by which a program can address the installed Skerry, as a set of plain lines."""

import inspect
import io
import os
import re
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.metadata import entry_points
from unittest import mock

from pydantic_settings import BaseSettings

import skerry

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _parameters(name, function):
    with suppress(ValueError):  # An exception class has no signature.
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.kind in _BY_POSITION:
                yield f"{name}(#{place} {parameter.name})"
            elif parameter.kind is parameter.KEYWORD_ONLY:
                yield f"{name}({parameter.name}=)"


def _members(name, owner):
    for member, value in inspect.getmembers(owner):
        inherited = not (getattr(value, "__module__", None) or "skerry").startswith("skerry")
        if not member.startswith(("_", "model_")) and not inherited:
            yield f"{name}.{member}"
            if inspect.isroutine(value):
                yield from _parameters(f"{name}.{member}", value)


def python_names():
    for module in (skerry, skerry.ops, import_module("skerry.backends")):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if module.__name__ != "skerry.backends" and callable(value := getattr(module, name)):
                yield from _parameters(f"{module.__name__}.{name}", value)
    image = skerry.Image("image")
    yield from _members("graph", skerry.Graph([image], {"same": image}))
    described = ("shape", "dtype", "width", "height", "channels", "changed", "named")
    yield from (f"image.{name}" for name in described if name in dir(image))
    with skerry.Client("http://127.0.0.1:1", "never sent") as client:
        yield from _members("client", client)
        yield from _members("client.schedules", client.schedules)
        yield from _members("client.datasets", client.datasets)


def _help(*words):
    command = entry_points(group="console_scripts")["skerry"]
    with (
        mock.patch("sys.argv", ["skerry", *words, "--help"]),
        mock.patch.dict(os.environ, COLUMNS="400"),
        redirect_stdout(io.StringIO()) as printed,
        suppress(SystemExit),
    ):
        command.load()()
    return re.sub(r"\x1b\[[0-9;]*m", "", printed.getvalue())


def commands(*words):
    name, text = " ".join(["skerry", *words]), _help(*words)
    yield name
    for flags in re.findall(r"^│ [* ]*((?:--?[a-z][a-z-]*[ ,]+)+)", text, re.MULTILINE):
        yield from (f"{name} {flag}" for flag in re.findall(r"--?[a-z][a-z-]*", flags))
    if "COMMAND [ARGS]" in text:
        for word in re.findall(r"^│ ([a-z][a-z-]*) ", text, re.MULTILINE):
            yield from commands(*words, word)


def _fields(name, schema, document, above=()):
    """The paths of the keys that a schema allows, whatever its parts are called."""
    if reference := schema.get("$ref"):
        if reference not in above:
            named = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from _fields(name, named, document, (*above, reference))
        return
    for key, inner in schema.get("properties", {}).items():
        yield f"{name}.{key}"
        yield from _fields(f"{name}.{key}", inner, document, above)
    yield from (f"{name}={value}" for value in schema.get("enum", ()))
    parts = [schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())]
    for part in parts:
        if isinstance(part, dict):
            yield from _fields(name, part, document, above)


def routes(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            name = f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}"
            yield name
            for parameter in operation.get("parameters", ()):
                if parameter["in"] != "path":
                    yield f"{name} {parameter['in']} {parameter['name']}"
            bodies = {code: body for code, body in operation["responses"].items() if code < "300"}
            for role, body in {"body": operation.get("requestBody", {}), **bodies}.items():
                content = body.get("content", {}).get("application/json", {})
                yield from _fields(f"{name} {role}", content.get("schema", {}), document)


def error_codes(error=skerry.SkerryError):
    yield f"error {error.code} {error.http_status} {error.exit_status}"
    for kind in error.__subclasses__():
        yield from error_codes(kind)


def settings():
    assert skerry.Client  # It imports the settings.
    for kind in BaseSettings.__subclasses__():
        if kind.model_config["env_prefix"] == "SKERRY_":
            yield from (f"SKERRY_{name.upper()}" for name in kind.model_fields)


def metrics(text):
    return (f"metric {name}" for name in re.findall(r"^# TYPE (skerry_\w+)", text, re.MULTILINE))


def surface(http):
    """`http` is a client of a running API."""
    return {
        *python_names(),
        *commands(),
        *routes(http.get("/openapi.json").json()),
        *error_codes(),
        *settings(),
        *metrics(http.get("/metrics").text),
    }
