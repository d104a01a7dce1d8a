"""A real Helm renders the chart, and what it renders is checked by the programs that would read it."""

import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gateway.config.schema import ServerSettings
from tests.real.llama import CACHE
from tests.real.services import require
from tests.rig import run_cli

CONFIG = Path(__file__).parents[2] / "config"
CHART = CONFIG / "helm/llm-gateway"
FILE = """\
# ${IN_A_COMMENT} needs no value.
providers:
  main: {type: openai, base_url: "http://127.0.0.1:1/v1", api_key: "${MAIN_KEY}"}
  backup: {type: anthropic, base_url: "http://127.0.0.1:2", api_key: "${BACKUP_KEY:-none}"}
routes:
  "gpt-4*": [main, backup/large]
  "*": [main, backup/small]
"""
SECRETS = {"GATEWAY_API_KEY": "key-of-a-client", "GATEWAY_ADMIN_KEY": "key-of-the-admin", "MAIN_KEY": "key-of-main"}
VALUES = {"image": {"repository": "llm-gateway"}, "priorityFile": FILE, "secrets": SECRETS}
MONITORED = {"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}
CUSTOM = {
    "secrets": {},
    "existingSecret": "ours",
    "env": {"NO_PROXY": "a,b", "A_NUMBER": 1},
    "autoscaling": {"enabled": False},
    "serviceAccountName": "gateway",
    "imagePullSecrets": [{"name": "registry"}],
    "podAnnotations": {"team": "platform"},
    "nodeSelector": {"pool": "edge"},
    "tolerations": [{"key": "edge", "operator": "Exists"}],
}


def run(*command, text=None):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


@pytest.fixture(autouse=True)
def _installed_helm(monkeypatch):
    monkeypatch.setenv("PATH", str(CACHE / "helm/bin"), prepend=os.pathsep)
    monkeypatch.setenv("KUBECONFIG", os.devnull)


def helm(*args, **values):
    program = require("helm", install="scripts/install-helm")
    return run(program, *args, "--values", "-", text=yaml.safe_dump(VALUES | values))


def render(chart=CHART, **values):
    result = helm("template", "prod", chart, **values)
    assert result.returncode == 0, result.stderr
    return {document["kind"]: document for document in yaml.safe_load_all(result.stdout) if document}


def pod(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def with_server(settings):
    return {"priorityFile": f"{FILE}server: {settings}\n"}


def test_lint():
    result = helm("lint", "--strict", CHART, **MONITORED)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(("values", "optional"), [({}, {"Secret", "HorizontalPodAutoscaler"}), (CUSTOM, set())])
def test_objects_fit_the_schemas_of_kubernetes(values, optional, tmp_path):
    objects = render(**values)
    assert set(objects) == {"Deployment", "Service", "ConfigMap", "PodDisruptionBudget"} | optional
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects.values()))
    result = run(require(Path(sys.executable).with_name("kubernetes-validate")), "--strict", tmp_path / "all.yaml")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("INFO") == len(objects), "an object with no schema only gets a warning"


def test_the_priority_file_arrives_unchanged_and_passes_check(tmp_path):
    objects = render()
    ((name, text),) = objects["ConfigMap"]["data"].items()
    assert text == FILE
    (tmp_path / name).write_text(text)
    env = {key: base64.b64decode(value).decode() for key, value in objects["Secret"]["data"].items()}
    assert env == SECRETS
    result = run_cli("check", "--config", name, cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stdout
    (container,) = pod(objects)["containers"]
    (mount,) = (mount for mount in container["volumeMounts"] if mount["name"] == "config")
    assert "subPath" not in mount and container["args"][-1] == f"{mount['mountPath']}/{name}"


def test_a_budget_needs_shared_state():
    file = FILE + "clients: {plain: a-key, search: {key: another-key, Budget: {amount: 5, per: day}}}\n"
    assert "the budget of search needs shared_state" in helm("template", "prod", CHART, priorityFile=file).stderr
    assert render(priorityFile=file + "shared_state: {url: 'redis://127.0.0.1:1'}\n")


def test_new_secrets_replace_the_pods_and_a_new_priority_file_does_not():
    before = render()["Deployment"]
    assert render(**with_server("{shutdown_grace: 20s}"))["Deployment"] == before
    assert render(secrets=SECRETS | {"MAIN_KEY": "rotated"})["Deployment"] != before


def test_a_packaged_chart_carries_the_alert_rules(tmp_path):
    packaged = run(require("helm"), "package", CHART, "--destination", tmp_path)
    assert packaged.returncode == 0, packaged.stderr
    rules = render(next(tmp_path.glob("*.tgz")), **MONITORED)["PrometheusRule"]["spec"]
    assert rules == yaml.safe_load((CONFIG / "prometheus/alerts.yml").read_text())
    (tmp_path / "alerts.yml").write_text(yaml.safe_dump(rules))
    result = run(require("promtool"), "test", "rules", shutil.copy(CONFIG / "prometheus/alerts_test.yml", tmp_path))
    assert result.returncode == 0, result.stdout + result.stderr


def test_runbook_links_follow_the_docs():
    rule = render(prometheusRule={"enabled": True, "docsUrl": "https://wiki.example/llm/"})["PrometheusRule"]
    links = {each["annotations"]["runbook_url"].split("#")[0] for each in rule["spec"]["groups"][0]["rules"]}
    assert links == {"https://wiki.example/llm/runbooks.md"}


@pytest.mark.parametrize(("values", "secret"), [({}, "prod-llm-gateway"), (CUSTOM, "ours")])
def test_the_monitor_scrapes_with_the_admin_key_as_the_job_that_the_alerts_name(values, secret):
    objects = render(**MONITORED, **values)
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    (endpoint,) = monitor["endpoints"]
    assert endpoint["authorization"] == {"type": "Bearer", "credentials": {"name": secret, "key": "GATEWAY_ADMIN_KEY"}}
    assert pod(objects)["containers"][0]["envFrom"] == [{"secretRef": {"name": secret}}]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "llm-gateway"


DEFAULTS = ServerSettings()
REFUSED = {
    "missing keys: GATEWAY_ADMIN_KEY, GATEWAY_API_KEY, MAIN_KEY.": {"secrets": {}},
    "missing keys: MAIN_KEY.": {"secrets": SECRETS | {"MAIN_KEY": ""}},
    "not both": {"existingSecret": "ours"},
    "set image.repository": {"image": {}},
    "--set-file priorityFile=": {"priorityFile": ""},
    "not a YAML mapping": {"priorityFile": "routes: ["},
    "remove server.admin_key": MONITORED | with_server("{admin_key: another}"),
    f"must exceed {5 + DEFAULTS.shutdown_grace:g}:": {"terminationGracePeriodSeconds": 30},
    "must exceed 125:": with_server("{Shutdown_Grace: 2m}"),
    "shutdown_grace must be a literal": with_server('{shutdown_grace: "${GRACE:-10}"}'),
    f"can use {70 + 3 * DEFAULTS.max_buffered_mb:g} MB": {"resources": {"limits": {"memory": "512Mi"}}},
    "can use 3070 MB": with_server("{max_buffered_mb: 1000}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_values_that_cannot_work_are_refused(message):
    result = helm("template", "prod", CHART, **REFUSED[message])
    assert result.returncode == 1 and message in result.stderr, result.stderr


def test_a_small_pod_with_named_clients_is_accepted():
    text = FILE + 'server: {max_buffered_mb: 128}\nclients: {bot: {key: "${BOT_KEY}"}}'
    secrets = {"GATEWAY_ADMIN_KEY": "a", "MAIN_KEY": "b", "BOT_KEY": "c"}
    objects = render(priorityFile=text, secrets=secrets, resources={"limits": {"memory": "512Mi"}})
    assert pod(objects)["containers"][0]["resources"]["limits"] == {"memory": "512Mi"}
    assert objects["ConfigMap"]["data"]["gateway.yaml"] == text + "\n"
