"""Each file in deploy/, as its own tool reads it."""

import json
import os
import re
import shutil

import pytest
import yaml

from tests.system.deploy.files import DEPLOY, compose_services, dotenv, output_of, tool

COMPOSE = ["docker-compose", "--file", DEPLOY / "compose.yaml", "--env-file", os.devnull]


def test_compose_reads_the_commands_that_the_stack_test_starts(tmp_path):
    variables = dotenv(tmp_path)

    text = output_of(*COMPOSE, "--profile", "gpu", "config", "--format", "json", env=variables)

    def essence(services):
        return {
            name: [
                part.get("command"),
                part["environment"],
                part.get("healthcheck", {}).get("test"),
            ]
            for name, part in services.items()
        }

    services = json.loads(text.replace("$$", "$"))["services"]
    assert essence(services) == essence(compose_services(variables))
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", dotenv("/"))
def test_compose_refuses_a_value_that_is_left_empty_as_in_the_example(name, tmp_path):
    done = tool(*COMPOSE, "config", env=dotenv(tmp_path) | {name: ""})

    assert done.returncode != 0
    assert name in done.stderr
    assert f"\n{name}=\n" in (DEPLOY / ".env.example").read_text()


@pytest.fixture(scope="module")
def manifests():
    """The GPU overlay holds all of the base."""
    return list(yaml.safe_load_all(output_of("kustomize", "build", DEPLOY / "kubernetes/gpu")))


def test_the_manifests_match_the_schemas_of_kubernetes(manifests):
    schemas = pytest.importorskip("kubernetes_validate.utils")

    for manifest in manifests:
        assert schemas.validate(manifest, schemas.latest_version(), strict=True)


def test_every_pod_is_locked_down_probed_and_given_what_it_refers_to(manifests):
    names = {(item["kind"], item["metadata"]["name"]) for item in manifests}
    pods = [item["spec"]["template"]["spec"] for item in manifests if item["kind"] == "Deployment"]

    assert len(pods) == 5
    for pod in pods:
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert {"startupProbe", "livenessProbe"} <= container.keys()
        assert ("ConfigMap", container["envFrom"][0]["configMapRef"]["name"]) in names
        volumes = {volume["name"] for volume in pod["volumes"]}
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes
        variables = {variable["name"] for variable in container["env"]}
        assert ("SKERRY_DATABASE_URL" in variables) == (container["args"][1] != "flower")


def test_systemd_has_no_complaint_about_the_units(tmp_path):
    units = shutil.copytree(DEPLOY / "systemd", tmp_path / "units")
    for path in units.glob("*.service"):  # It insists that the program is there.
        path.write_text(path.read_text().replace("/opt/skerry/bin/skerry", shutil.which("env")))
    names = [path.name.replace("@", "@cpu") for path in units.glob("*.service")]

    done = tool("systemd-analyze", "verify", *(units / name for name in [*names, "skerry.target"]))

    # A misspelt key is only a warning, and the host's own units may draw some too.
    assert [line for line in done.stderr.splitlines() if "skerry" in line] == []
    assert done.returncode == 0, done.stderr


def test_prometheus_accepts_the_scrape_config_and_its_rules(tmp_path):
    folder = shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus")
    (folder / "skerry-token").write_text("token")

    assert "11 rules found" in output_of("promtool", "check", "config", folder / "prometheus.yaml")


def test_each_alert_fires_when_it_should_and_only_then():
    rules, cases = DEPLOY / "prometheus/alerts.yaml", DEPLOY / "prometheus/alerts.test.yaml"

    output_of("promtool", "test", "rules", cases)

    tested = set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert set(re.findall(r"alert: (\w+)", rules.read_text())) == tested
