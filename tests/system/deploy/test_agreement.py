"""The files in deploy/ name only commands, settings and probes that exist."""

import re
import shlex

import pytest
import typer
import yaml

from skerry.cli import app
from skerry.schema.settings import Settings
from tests.system.deploy.files import DEPLOY, ROOT, compose_services, dotenv

SERVICES = compose_services(dotenv("/media"))
CONTAINERS = [
    container
    for path in sorted(DEPLOY.glob("kubernetes/*/*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
    if manifest["kind"] == "Deployment" and path.parent.name != "pod"
    for container in manifest["spec"]["template"]["spec"]["containers"]
]
UNIT_COMMANDS = [
    shlex.split(re.search(r"ExecStart=/opt/skerry/bin/(.*)", path.read_text())[1])
    for path in sorted(DEPLOY.glob("systemd/*.service"))
]


@pytest.mark.parametrize("words", UNIT_COMMANDS, ids=" ".join)
def test_the_command_of_each_unit_parses(words):
    command, (name, *rest) = typer.main.get_command(app), words
    while hasattr(command, "commands"):
        name, *rest = rest
        command = command.commands[name]

    assert command.make_context(name, rest).args == []


@pytest.mark.parametrize("container", CONTAINERS, ids=lambda found: " ".join(found["args"]))
def test_each_pod_has_the_command_and_the_probes_of_a_compose_service(container):
    (service,) = [part for part in SERVICES.values() if part.get("command") == container["args"]]
    check = service["healthcheck"]["test"][-1]

    for probe in [value for key, value in container.items() if key.endswith("Probe")]:
        if "exec" in probe:
            assert probe["exec"]["command"] == ["sh", "-c", check]
        else:
            # Liveness must not depend on the database, so the API has a second route.
            assert probe["httpGet"]["path"].replace("/healthz", "/readyz") in check
            assert f":{container['ports'][0]['containerPort']}" in check


def test_every_variable_is_a_setting():
    files = [path for path in DEPLOY.rglob("*") if path.is_file() and path.name != ".env"]
    text = "".join(path.read_text() for path in [*files, ROOT / "docs/how-to/deploy.md"])

    named = {name.lower() for name in re.findall(r"\bSKERRY_([A-Z_]+)", text)}

    assert {"database_url"} <= named <= Settings.model_fields.keys()


def test_the_image_is_given_the_target_of_every_link_in_the_package():
    links = [path for path in (ROOT / "skerry").iterdir() if path.is_symlink()]
    needed = {"skerry", "pyproject.toml", "README.md", *(link.resolve().name for link in links)}
    copies = re.findall(r"^COPY (?!--)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)

    assert set(" ".join(copies).split()) == needed
    assert set(re.findall(r"!(.*)", (ROOT / ".dockerignore").read_text())) == needed


def test_each_stage_that_compose_builds_ends_without_root():
    stages = re.split(r"^FROM .* AS ", (DEPLOY / "Dockerfile").read_text(), flags=re.MULTILINE)
    last_lines = {stage.split()[0]: stage.strip().splitlines()[-1] for stage in stages}
    targets = [part["build"]["target"] for part in SERVICES.values() if "build" in part]

    assert [last_lines[target] for target in targets] == ["USER 10001:10001"] * 2
