"""Accepts an uploaded model: ONNX or OpenVINO IR, alone or in a tar with its weights.

Skerry names the model's file itself, since a runtime picks its reader by the extension.
"""

import mmap
import posixpath
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import Any
from xml.parsers import expat

from skerry._internal.validation import quote
from skerry.errors import ModelError, cause
from skerry.storage.blobs import uploads
from skerry.storage.db.database import Database
from skerry.worker.interface.local_files import model_digest, model_parts
from skerry.worker.interface.models import OPS_WITH_CODE
from skerry.worker.jobs.pipeline.job_files import IR_NAME, ONNX_NAME
from skerry.worker.models.files import weight_files
from skerry.worker.models.formats.onnx_contents import read_contents

MOST_FILES = 10_000
_OTHER_FORMATS = (b"ORTM", b"TFL3")  # From the fifth byte on.
_NEITHER = "the model is neither ONNX nor OpenVINO IR, or is cut short. No other can be uploaded"


def register(database: Database, body: Path, expected: str | None) -> str:
    """Check and store the model in a file, which may be moved. Returns the model's digest."""
    with tempfile.TemporaryDirectory(dir=body.parent) as name:
        folder = Path(name)
        try:
            model = _from_tar(body, folder) if _is_tar(body) else _from_file(body, folder)
        except (tarfile.TarError, OSError, ValueError) as error:
            raise ModelError(f"cannot unpack the model: {cause(error)}") from None
        digest = model_digest(model)
        if expected not in (None, digest):
            raise ModelError(f"digest: the model that arrived is {digest}. Send it again")
        uploads.add_model(database, digest, model_parts(model))
    return digest


def _is_tar(body: Path) -> bool:
    with body.open("rb") as file:
        return file.read(262)[257:] == b"ustar"


def _from_file(body: Path, folder: Path) -> Path:
    model = _checked(body, folder)
    if weights := weight_files(model):
        where = "a .bin file" if model.name == IR_NAME else quote(weights[0])
        raise ModelError(f"the model keeps weights in {where}. Send a tar of the model, then them")
    return model


def _from_tar(body: Path, folder: Path) -> Path:
    with tarfile.open(body, "r:") as tar:
        members: dict[str, tarfile.TarInfo] = {}
        for count, member in enumerate(tar):
            if count == MOST_FILES:
                raise ModelError(f"the tar has over {MOST_FILES:,} files")
            is_plain = member.isreg() and not member.issparse()
            if is_plain and not posixpath.basename(member.name).startswith("._"):  # From macOS.
                members[posixpath.normpath(member.name)] = member
        if not members:
            raise ModelError("the tar holds no file. Pack the model, and then its weights")
        named = [name for name in members if name.lower().endswith((".onnx", ".xml"))]
        first = next(iter(named or members))
        model = _checked(_extract(tar, members[first], folder / "model"), folder)
        for part in weight_files(model):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(first), part))
            if model.name == IR_NAME:
                name = f"{posixpath.splitext(first)[0]}.bin"
            if name not in members:
                raise ModelError(f"the model keeps weights in {quote(name)}, which the tar lacks")
            _extract(tar, members[name], folder / part)
    return model


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    source = tar.extractfile(member)
    assert source is not None
    with source, path.open("xb") as copy:
        shutil.copyfileobj(source, copy)
    return path


def _checked(file: Path, folder: Path) -> Path:
    with file.open("rb") as opened:
        start = opened.read(256)
    if start.startswith(b"PK"):
        raise ModelError(
            "the model is neither ONNX nor OpenVINO IR. A .pt2 file can carry code, so it cannot "
            "be uploaded. Have the operator put it under SKERRY_CODE_ROOTS"
        )
    if not start or start[4:8] in _OTHER_FORMATS:
        raise ModelError(_NEITHER)
    is_xml = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    model = file.rename(folder / (IR_NAME if is_xml else ONNX_NAME))
    (_check_ir if is_xml else _check_onnx)(model)
    return model


def _check_ir(model: Path) -> None:
    def refuse(*_: Any) -> None:
        raise ModelError(_NEITHER)

    def at_root(name: str, attributes: dict[str, str]) -> None:
        parser.StartElementHandler = None
        if name != "net" or "version" not in attributes:
            refuse()

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = refuse, at_root
    try:
        with model.open("rb") as file:
            parser.ParseFile(file)
    except (expat.ExpatError, LookupError, ValueError):
        refuse()


def _check_onnx(model: Path) -> None:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            contents = read_contents(data)
        except ValueError:
            raise ModelError(_NEITHER) from None
    if ops := sorted(contents.ops & OPS_WITH_CODE):
        raise ModelError(f"the op {ops[0]} can carry code. Export the model without it")
    for location in sorted(contents.locations):
        parts = location.removeprefix("./").split("/")
        # ONNX Runtime takes a location that starts with * for an address in its memory.
        is_odd = {"", ".", ".."} & set(parts) or set(location) & set("*\\\0")
        if is_odd or not location.isprintable() or parts[0].lower() in (ONNX_NAME, IR_NAME):
            raise ModelError(
                f"the model keeps weights in {quote(location)}. An uploaded model may name only "
                "files that come with it, by a plain path from its own folder"
            )
    if contents.locations != set(weight_files(model)):
        raise ModelError("the model names its weights in an unusual way. Save it again with onnx")
