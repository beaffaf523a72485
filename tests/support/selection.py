"""Marks the tests that start programs or servers, and chooses those of `make test-fast`.

The marker `external` follows from the code of a test, of its fixtures and of the helpers that they
name, so nobody writes it. Write `slow` on any other test that takes seconds.
"""

import inspect
import math
import multiprocessing
import subprocess
import sys
from collections import defaultdict
from functools import cache
from types import CodeType

import pytest

from tests.support.paths import ROOT

# All their tests need a browser, an OpenCL driver or PyTorch, which takes seconds to import.
EXTERNAL_FOLDERS = [
    ROOT / "tests" / name
    for name in ("scheduler/web", "worker/backends/opencl", "worker/backends/torch")
]
# Fixtures, or parameters that choose one, whose servers the search for `subprocess` cannot see.
_SERVERS = {"postgresql", "s3"}
_TESTS = str(ROOT / "tests")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out external and slow tests")
    parser.addoption("--sample", action="store_true", help="run only some cases of each test")
    parser.addoption("--big", action="store_true", help="run the big tests, and no others")


def pytest_configure(config):
    config.addinivalue_line("markers", "external: starts a program or a server; set automatically")
    config.addinivalue_line("markers", "slow: takes seconds, so --fast leaves it out")
    config.addinivalue_line("markers", "big: needs real models or minutes, so only --big runs it")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("fast") and collection_path in EXTERNAL_FOLDERS) or None


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the markers.
def pytest_collection_modifyitems(config, items):
    for item in filter(_is_external, items):
        item.add_marker("external")
    chosen = {item for item in items if _is_big(item) == config.getoption("big")}
    if config.getoption("fast"):
        chosen = set(filter(_is_fast, chosen))
    if config.getoption("sample"):
        chosen = set(_sample(item for item in items if item in chosen))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def _sample(items):
    """Of a test with n cases, the square root of n, evenly spread and the same in every run."""
    tests = defaultdict(list)
    for item in items:
        tests[item.parent, item.originalname].append(item)
    for cases in tests.values():
        count = math.isqrt(len(cases))
        yield from (cases[number * len(cases) // count] for number in range(count))


def _is_big(item):
    return item.get_closest_marker("big") is not None


def _is_fast(item):
    return not any(marker.name in ("external", "slow") for marker in item.iter_markers())


def _is_external(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
    names = [*item.fixturenames, *(value for value in parameters if isinstance(value, str))]
    fixtures = [it.func for same in item._fixtureinfo.name2fixturedefs.values() for it in same]
    return (
        any(folder in item.path.parents for folder in EXTERNAL_FOLDERS)
        or not _SERVERS.isdisjoint(names)
        or any(map(_starts_programs, filter(_is_helper, [item.obj, *fixtures, *parameters])))
    )


@cache
def _starts_programs(function):
    """Whether it names `subprocess` or `multiprocessing`, itself or through any helper."""
    seen, waiting = {function}, [function]
    while waiting:
        for value in _named_by(waiting.pop()):
            if value is subprocess or value is multiprocessing:
                return True
            if _is_helper(value) and value not in seen:
                seen.add(value)
                waiting.append(value)
    return False


def _is_helper(value):
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and _is_in_tests(sys.modules.get(value.__module__))


def _is_in_tests(module):
    return inspect.ismodule(module) and str(vars(module).get("__file__")).startswith(_TESTS)


def _named_by(helper):
    if inspect.isclass(helper):
        return [*helper.__bases__, *vars(helper).values()]
    helper = inspect.unwrap(helper)
    names = _names_in(helper.__code__)
    values = [helper.__globals__.get(name) for name in names]
    modules = list(filter(_is_in_tests, values))
    return values + [vars(module).get(name) for module in modules for name in names]


def _names_in(code):
    inner = (_names_in(value) for value in code.co_consts if isinstance(value, CodeType))
    return set(code.co_names).union(*inner)
