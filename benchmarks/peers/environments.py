"""What must be fetched before the network is cut off, and the cutting off."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

QUIET = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DAFT_PROGRESS_BAR": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
OPENCV, TRACKER = "opencv-python-headless", "motpy>=0.0.10"
# A bare name gets Skerry's version, so that no runtime is newer on one side.
REQUIREMENTS = {
    "script": ("numpy", OPENCV, "onnxruntime"),
    "tuned": ("numpy", OPENCV, "openvino"),
    "daft": ("numpy", OPENCV, "openvino", "daft>=0.7", "pillow", TRACKER),
    "usual": ("numpy", TRACKER),  # Beside all that Skerry's own has, such as transformers.
    "gapi": ("numpy", f"{OPENCV}>=4.10,<5"),
}
# The name of each in the tests' folder of models, and its repository and name on Hugging Face.
MODELS = {
    "ultraface": ("ultraface_rfb_320.onnx", "onnxmodelzoo/version-RFB-320", "version-RFB-320.onnx"),
    "yunet": (
        "yunet_n_dynamic.onnx",
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
    ),
}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def python(cache: Path, name: str) -> Path:
    """The interpreter of a contender's environment, which is made on first use."""
    folder = cache / "envs" / name
    interpreter, stamp = folder / "bin/python", folder / "requirements.txt"
    wanted = [each if ">" in each else f"{each}=={version(each)}" for each in REQUIREMENTS[name]]
    if not (interpreter.exists() and stamp.exists() and stamp.read_text().split() == wanted):
        print(f"Installing {' '.join(wanted)} into {folder}.", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = [*uv, "pip", "install", "--compile-bytecode", "--python", interpreter, *wanted]
        if subprocess.run(install).returncode:
            sys.exit(f"cannot install the {name} environment; uv's message is above")
        if name == "usual":
            joined = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
            (next(folder.glob("lib/*/site-packages")) / "skerry.pth").write_text(joined)
        stamp.write_text("\n".join(wanted))
    return interpreter


def installed(cache: Path, name: str, package: str) -> str:
    code = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.check_output([python(cache, name), "-c", code], text=True).strip()


def find_model(name: str) -> Path | None:
    """From the tests' folder of models, or else from Hugging Face or its cache."""
    own, repository, file = MODELS[name]
    folder = os.environ.get("SKERRY_TEST_MODELS")
    if folder and (path := Path(folder, own)).is_file():
        return path.resolve()
    import httpx
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except (OSError, httpx.HTTPError) as error:
        print(f"Cannot download {repository}: {type(error).__name__}.", file=sys.stderr)
        return None


def isolate(command: list[str]) -> None:
    """Become the command, with no network. Returns only where that is not allowed."""
    for prefix in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        try:
            allowed = subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
        except FileNotFoundError:
            return
        if allowed:
            os.execvp(prefix[0], [*prefix, *command])


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
