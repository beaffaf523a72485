"""Says what a file is, where it is not the model that its name promises."""

import re
from mmap import ACCESS_READ, mmap
from pathlib import Path

from skerry.errors import ModelError
from skerry.worker.models.files import ModelFile, weight_files
from skerry.worker.models.formats.onnx_contents import read_contents

_CUT = "is cut short or damaged"
_AGAIN = "Download or copy it again"
_EXPORT = "Export the model to ONNX, or with torch.export to a .pt2 file"
_STAND_INS = {
    rb"\Z": f"is empty. {_AGAIN}",
    rb"version https://(git-lfs|hawser)\.github\.com/spec/": (
        "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"
    ),
    rb"[./]*(\.git)?/annex/objects/": (
        "is a git-annex pointer, not the file itself. Run `git annex get` in its repository"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head)\b": (
        "is a web page. Download the file itself, not the page that shows it"
    ),
    rb"(<\?xml[^>]*>\s*)?<Error>|\{\s*\"(error|detail|message)\"|Entry not found|404:? Not Found": (
        f"holds a server's error message. {_AGAIN}"
    ),
}
_OTHER_FORMATS = {
    rb"PK\x03\x04.{26}[^/]*/data\.pkl": f"is a PyTorch checkpoint. {_EXPORT}",
    rb"\x80[\x02-\x05]": f"is a pickled checkpoint. {_EXPORT}",
    rb".{8}\{\s*\"": f"holds only weights (safetensors). {_EXPORT}",
    rb"\x89HDF": "is a Keras (HDF5) file. Export the model to ONNX or TFLite",
    rb"PK\x03\x04|\x1f\x8b": "is an archive. Unpack it, and name the model inside",
}


def refuse_stand_ins(file: ModelFile) -> None:
    """Comes before a runtime reads the model, which could take a pointer's text for weights."""
    for path in (file.path, *(file.path.parent / name for name in weight_files(file.path))):
        if fault := _match(path, _STAND_INS):
            raise ModelError(f"cannot run {file.path}: {path.name} {fault}")


def fault_of(path: Path, refusals: str) -> str | None:
    """Why no runtime could read the file, if that shows."""
    kind = path.suffix.lower()
    if kind != ".pt2" and (fault := _match(path, _OTHER_FORMATS)):
        return f"{path.name} {fault}"
    if "FlatBuffer verification failed" in refusals:  # OpenVINO's words for a TFLite file.
        return f"{path.name} {_CUT}. {_AGAIN}"
    if kind == ".onnx":
        return _fault_of_onnx(path)
    return _fault_of_ir(path) if kind == ".xml" else None


def _fault_of_onnx(path: Path) -> str | None:
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        try:
            read_contents(data)
        except ValueError:
            return f"{path.name} {_CUT if data[0] == 0x08 else 'is not an ONNX model'}. {_AGAIN}"
    return None


def _fault_of_ir(path: Path) -> str | None:
    text = path.read_bytes()
    if b"<net" in text and b"</net>" not in text:
        return f"{path.name} {_CUT}. {_AGAIN}"
    places = re.findall(rb'offset="(\d{1,18})" size="(\d{1,18})"', text)
    needed = max((int(offset) + int(size) for offset, size in places), default=0)
    for weights in (path.parent / name for name in weight_files(path)):
        if weights.stat().st_size < needed:
            return f"{weights.name} {_CUT}. {_AGAIN}"
    return None


def _match(path: Path, faults: dict[bytes, str]) -> str | None:
    with path.open("rb") as file:
        head = file.read(512)
    return next((fault for start, fault in faults.items() if re.match(start, head, re.S)), None)
