"""Finds the code that a user's module runs, names it by its content, and notices edits.

Imports are read from the source, so those inside a function count before it has been called.
The data that a module loads as it is imported, such as a table of thresholds, counts with it.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from typing import Any

from skerry._internal.files import is_file

_SITES = {"site-packages", "dist-packages"}
_IMPORTERS = {"__import__", "import_module", "run_path", "spec_from_file_location"}

Stamp = tuple[int, ...] | None


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str] = frozenset()


_stamps: dict[Path, Stamp] = {}  # Of each file, from before this process first read it.
_data: dict[str, set[Path]] = {}  # The files that each module opened as it was imported.
_importing: ContextVar[str | None] = ContextVar("importing", default=None)


def digests(module: str, also: Iterable[str] = ()) -> dict[str, str]:
    """The digest of the module, and of each that it imports at any depth, by name.

    A package has all its modules. An installed library counts as one, by its list of files. Python
    and Skerry are left out. Each file is read once, so this describes what the process runs.
    """
    home = _top(module)
    pending, seen, found = {module, *also, *_members(module)}, set(), {}
    while pending:
        seen.add(name := pending.pop())
        if (spec := _find(name)) is None:
            continue
        imports = {name.rpartition(".")[0] or name}
        if _top(name) != home and (library := _library(spec)):
            found[_top(name)] = library
        elif file := _file(spec):
            read = _read(file, spec.parent or "")
            found[name], imports = read.digest, imports | read.imports
            if data := _data.get(name):
                found[name] += "".join(sorted(map(watched_digest, data)))
        pending |= imports - seen
    return found


def is_users(module: str) -> bool:
    """Whether it is neither Python's, Skerry's nor part of an installed library."""
    spec = _find(module)
    return spec is not None and _SITES.isdisjoint(Path(spec.origin or "").parts)


def users_file(module: str) -> Path | None:
    """Where a module of the user's lies, be it imported yet or not."""
    spec = _find(module)
    return _file(spec) if spec and is_users(module) else None


@cache
def watched_digest(file: Path) -> str:
    """Of the file as it was when first asked for. From then on `edited` watches it."""
    _stamps.setdefault(file, _stamp(file))
    with suppress(OSError), file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
    return ""  # Whoever loads it says what is wrong.


@contextmanager
def noting_data(plugin: str) -> Iterator[None]:
    """Around a plugin's import: note the files that its modules and the user's others read."""
    _listen()
    before = _importing.set(_top(plugin))
    try:
        yield
    finally:
        _importing.reset(before)


@cache
def _listen() -> None:
    sys.addaudithook(_note_opening)  # A hook cannot be removed.


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (home := _importing.get()) is None:
        return
    path, _, flags = arguments
    if isinstance(path, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "<module>":
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return  # It is the code of a module.
        frame = frame.f_back
    module, file = frame.f_globals.get("__name__", ""), Path(os.fsdecode(path)).absolute()
    # What a library reads for itself, and what the system says, would differ from host to host.
    is_data = is_file(file) and file.parts[1] not in ("proc", "sys")
    if is_data and (_top(module) == home or is_users(module)):
        _stamps.setdefault(file, _stamp(file))
        _data.setdefault(module, set()).add(file)


def watch(files: Iterable[Path]) -> None:
    """From now on, `edited` tells of a change to one of these."""
    for file in files:
        _stamps.setdefault(file, _stamp(file))


def edited() -> Path | None:
    """A file that has changed since this process read it."""
    return next((file for file, stamp in list(_stamps.items()) if _stamp(file) != stamp), None)


def _watched_bytes(file: Path) -> bytes:
    _stamps.setdefault(file, _stamp(file))
    try:
        return file.read_bytes()
    except OSError:
        return b""  # Whoever loads it says what is wrong.


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _top(name: str) -> str:
    return name.partition(".")[0]


def _find(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, it imports no parent package."""
    if _top(name) in {"", "skerry"} or _top(name) in sys.stdlib_module_names:
        return None
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec if isinstance(spec, ModuleSpec) else None
    parent = name.rpartition(".")[0]
    with suppress(ImportError, KeyError, ValueError):
        if not parent:
            return find_spec(name)
        if (above := _find(parent)) and (folders := above.submodule_search_locations):
            # By its last part, since a namespace package would look for its parent in sys.modules.
            if spec := PathFinder.find_spec(name.rpartition(".")[2], list(folders)):
                spec.name = name
            return spec
    return None


def _file(spec: ModuleSpec) -> Path | None:
    origin = getattr(spec.loader, "archive", spec.origin)  # One from a zip goes by the zip.
    return Path(origin) if origin and spec.has_location else None


def _members(package: str) -> Iterator[str]:
    spec = _find(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        for file in Path(folder).rglob("*.py"):
            parts = file.relative_to(folder).with_suffix("").parts
            yield ".".join([package, *parts]).removesuffix(".__init__")


def _library(spec: ModuleSpec) -> str | None:
    folders = Path(spec.origin or "").parents
    site = next((folder for folder in folders if folder.name in _SITES), None)
    return _installed(site, _top(spec.name)) if site else None


@cache
def _installed(site: Path, top: str) -> str | None:
    """An installer's record has each file's hash, so it shows a change that kept the version."""
    own = f"{top}/".encode(), f"{top}.".encode()
    lines = [
        line
        for record in site.glob("*.dist-info/RECORD")
        if b"\n" + top.encode() in b"\n" + record.read_bytes()
        for line in _watched_bytes(record).splitlines()
        if line.startswith(own) and b".pyc," not in line
    ]
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest() if lines else None


@cache
def _read(file: Path, package: str) -> _Module:
    source = _watched_bytes(file)
    imports: set[str] = set()
    if file.suffix == ".py":
        _drop_older_bytecode(file)
        with suppress(SyntaxError, ValueError):  # Importing it says what is wrong.
            for node in ast.walk(ast.parse(source)):
                with suppress(ImportError):
                    imports.update(_imported_by(node, file, package))
    return _Module(hashlib.sha256(source).hexdigest(), frozenset(imports))


def _drop_older_bytecode(file: Path) -> None:
    """Python would run it after an edit that kept the size, and the time to the second."""
    with suppress(OSError):
        bytecode = Path(cache_from_source(os.fspath(file)))
        if bytecode.stat().st_mtime_ns <= file.stat().st_ctime_ns:
            bytecode.unlink()


def _imported_by(node: ast.AST, file: Path, package: str) -> list[str]:
    """The names of the modules that a node may import."""
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            base = resolve_name("." * level + (module or ""), package)
            return [base, *(f"{base}.{alias.name}" for alias in names)]
        case ast.Call(ast.Name(called) | ast.Attribute(_, called), given) if called in _IMPORTERS:
            match given:
                case [ast.Constant(str(name)), *_] if "import" in called:
                    return [resolve_name(name, package)]
            # The name is computed, so any module nearby may be meant.
            beside = [path.stem for path in file.parent.glob("*.py")]
            return list(_members(_top(package))) if package else beside
    return []
