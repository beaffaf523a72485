"""Race Skerry against its peers, and print the figures as Markdown.

Exits with 1 if a target is missed, a row is skipped, or a contender fails or disagrees.
"""

import argparse
import functools
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers import environments, tasks
from benchmarks.peers.agreement import DisagreementError
from benchmarks.peers.figures import Row, markdown
from benchmarks.peers.players import ROOT, ContenderError
from benchmarks.peers.referee import CLASSIFIER, Referee
from benchmarks.peers.rows import ENVIRONMENTS, MODELS, ROWS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=ROWS, default=list(ROWS), help="the rows to run")
    add("--rounds", type=int, default=3)
    add("--scale", type=float, default=1, help="multiplies the work in each turn")
    add("--cache", type=Path, default=ROOT / "build/bench", help="for data and environments")
    add("--json", type=Path, help="for every round's figures; by default results.json in the cache")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.scale < float("inf"):
        parser.error("--rounds and --scale must be above 0")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    if not CLASSIFIER.exists():
        parser.error(f"{CLASSIFIER} is missing; run `make examples`")
    options.cache = options.cache.resolve()
    return options


@functools.cache
def has_bf16() -> bool:
    """Asked in another process, so that OpenVINO leaves no threads in this one."""
    code = "import openvino; print(openvino.Core().get_property('CPU', 'INFERENCE_PRECISION_HINT'))"
    return "bf" in subprocess.check_output([sys.executable, "-c", code], text=True)


def machine(cache: Path, used: set[str]) -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    telling = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16")
    flags = [flag for flag in telling if flag in cpu.get("flags", "").split()]
    name = cpu.get("model name", platform.machine())
    versions = {
        "Python": platform.python_version(),
        "Skerry": version("skerry"),
        "OpenCV": version(environments.OPENCV),
        "OpenVINO": version("openvino"),
        "ONNX Runtime": version("onnxruntime"),
    }
    if "daft" in used:
        versions["Daft"] = environments.installed(cache, "daft", "daft")
    if "gapi" in used:
        versions["G-API"] = environments.installed(cache, "gapi", environments.OPENCV)
    return {
        "hardware": f"{len(os.sched_getaffinity(0))} cores of {name} ({', '.join(flags)})",
        "versions": ", ".join(f"{key} {value}" for key, value in versions.items()),
    }


def run(options: argparse.Namespace, models: dict[str, Path]) -> list[Row]:
    rows = []
    with ExitStack() as stack:
        # In the cache, since a turn's files are hard links to the data.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.cache)))
        for name in [name for name in os.environ if name.startswith("SKERRY_")]:
            del os.environ[name]
        roots = [scratch, ROOT, *(model.resolve().parent for model in models.values())]
        os.environ["SKERRY_HOME"] = str(scratch / "home")
        os.environ["SKERRY_MEDIA_ROOTS"] = ",".join(map(str, roots))
        referee = Referee(
            options.cache, scratch, options.rounds, options.scale, models, has_bf16(), stack
        )
        for name in dict.fromkeys(options.only):
            if name in MODELS and MODELS[name] not in models:
                rows.append(Row(name, "", skipped=f"the model {MODELS[name]} cannot be had"))
                continue
            try:
                rows.append(ROWS[name](referee))
            except (ContenderError, DisagreementError) as error:
                rows.append(Row(name, "", failures={"the row": str(error)}))
    return rows


def main() -> None:
    os.environ.update(environments.QUIET)
    options = parse()
    options.cache.mkdir(parents=True, exist_ok=True)
    used = {name for row in options.only for name in ENVIRONMENTS[row]}
    wanted = {MODELS[row] for row in options.only if row in MODELS}
    models = {name: path for name in wanted if (path := environments.find_model(name))}
    if options.isolated:
        environments.raise_loopback()
    else:
        for name in sorted(used):
            environments.python(options.cache, name)
        tasks.fetch(options.only)
        os.environ["HF_HUB_OFFLINE"] = "1"
        again = [sys.executable, "-m", "benchmarks.peers", *sys.argv[1:], "--isolated"]
        environments.isolate(again)
        print("`unshare --net` is not allowed here, so the network stays on.", file=sys.stderr)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # Frozen contenders cannot end themselves.
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    about = machine(options.cache, used)
    rows = run(options, models)
    print(f"{about['hardware']}. {about['versions']}.")
    scaled = "" if options.scale == 1 else f", at scale {options.scale:g}"
    if not has_bf16():
        print("This CPU has no bf16, so every row is at f32.")
    print(f"Medians of {options.rounds} rounds{scaled}.\n\n{markdown(rows)}")
    about |= {"rounds": options.rounds, "scale": options.scale, "isolated": options.isolated}
    path = options.json or options.cache / "results.json"
    path.write_text(json.dumps(about | {"rows": [row.to_json() for row in rows]}, indent=2))
    print(f"Every round's figures are in {path}.", file=sys.stderr)
    sys.exit(not all(row.passed for row in rows))


if __name__ == "__main__":
    main()
