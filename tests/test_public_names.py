"""What `import skerry` offers is complete, and `help()` says enough to use it."""

import inspect
import re

import pytest

import skerry
from skerry import errors
from skerry.client.projects import OwnProject
from skerry.client.schedules import Datasets, Schedules
from skerry.worker.graph.ir.values import Value

PUBLIC = {name: getattr(skerry, name) for name in skerry.__all__}
PUBLIC |= {"Client.datasets": Datasets, "Client.schedules": Schedules}
PUBLIC |= {"Client.project": OwnProject}
PUBLIC_ON_VALUES = {"changed", "named"}  # Their other methods are the compiler's.


def members(name, owner):
    """The methods and properties that Skerry gives a class, inherited ones included."""
    for member in dir(owner):
        value = inspect.getattr_static(owner, member, None)
        function = getattr(value, "fget", None) or getattr(value, "__func__", value)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("skerry.")
        is_private = member.startswith(("_", "model_")) or (
            issubclass(owner, Value) and member not in PUBLIC_ON_VALUES
        )
        if is_ours and not is_private:
            yield f"{name}.{member}", value if isinstance(value, property) else function


MEMBERS = dict(
    pair
    for name, owner in PUBLIC.items()
    if inspect.isclass(owner)
    for pair in members(name, owner)
)
CALLS = {name: value for name, value in (PUBLIC | MEMBERS).items() if inspect.isfunction(value)}


def test_every_public_name_has_a_docstring_of_its_own():
    assert [name for name, value in (PUBLIC | MEMBERS).items() if not value.__doc__] == []


def described_arguments(text):
    section = re.search(r"^Args:\n((?: .*\n?)+)", text, re.MULTILINE)
    return re.findall(r"^    \**(\w+):", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_describes_its_arguments_and_result(name):
    signature, text = inspect.signature(CALLS[name]), inspect.getdoc(CALLS[name]) or ""

    assert described_arguments(text) == [
        p for p in signature.parameters if p not in ("self", "cls")
    ]
    if signature.return_annotation not in (None, "None"):
        assert re.search(r"^(Returns|Yields):$", text, re.MULTILINE)


def test_every_error_is_exported():
    classes = dict(inspect.getmembers(errors, inspect.isclass))
    raised = {name for name, kind in classes.items() if issubclass(kind, skerry.SkerryError)}

    assert "SkerryError" in raised
    assert raised - set(skerry.__all__) == set()


def test_every_record_that_the_client_returns_is_exported():
    results = [inspect.signature(f).return_annotation for n, f in CALLS.items() if "Client." in n]
    returned = set(re.findall(r"skerry\.[\w.]+\.(\w+)", str(results)))

    assert "Job" in returned
    assert returned - set(skerry.__all__) == set()
