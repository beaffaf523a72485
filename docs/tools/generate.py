"""Fills in the generated parts of the reference. `make docs` runs it.

A page marks such a part with `<!-- generated: NAME -->` and `<!-- end -->`. The rest of the page is
written by hand.
"""

import re
from pathlib import Path

from docs.tools import backends, cli, gapi, http_api, job_file, ops, python_api, tasks

PARTS = {
    "commands": cli.commands,
    "gapi-ops": gapi.op_names,
    "job-keys": job_file.keys,
    "ops": ops.reference,
    "ops-by-backend": backends.ops_by_backend,
    "python": python_api.reference,
    "routes": http_api.routes,
    "tasks": tasks.reference,
}
PAGES = sorted((Path(__file__).parents[1] / "reference").glob("*.md"))
PART = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerated(text):
    return PART.sub(lambda part: f"{part[1]}\n{PARTS[part[2]]()}\n\n{part[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page.read_text(encoding="utf-8")), encoding="utf-8")
