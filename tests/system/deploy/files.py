"""Reading the files in deploy/, and running the tools that check them."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"
_VARIABLE = re.compile(r"\$\$|\$\{(\w+):([-?])([^}]*)\}")


def tool(name, *arguments, **options):
    """Run a validator, or skip the test if there is none."""
    path = os.pathsep.join([os.environ["PATH"], f"{sys.prefix}/validators/bin"])
    program = shutil.which(name, path=path)
    if program is None:
        pytest.skip(f"{name} is not installed; `make test` fetches it with apt or micromamba")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def output_of(name, *arguments, **options):
    done = tool(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dotenv(media):
    """What an operator must fill in."""
    return {
        "POSTGRES_PASSWORD": "postgres0secret",
        "REDIS_PASSWORD": "redis0secret",
        "SKERRY_TOKEN": "token0secret0token0secret0token0secret",
        "SKERRY_FLOWER_PASSWORD": "flower0secret",
        "MEDIA_FOLDER": str(media),
    }


def compose_services(variables):
    """The services with their variables filled in. A test holds this against Compose's reading."""

    def fill(match):
        if match[0] == "$$":
            return "$"
        name, kind, default = match.groups()
        return variables[name] if kind == "?" else variables.get(name, default)

    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    return json.loads(_VARIABLE.sub(fill, json.dumps(services)))
