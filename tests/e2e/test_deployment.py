"""The files under config/ agree with each other, the docs and the gateway."""

import json
import re
import runpy
from pathlib import Path

import yaml

from gateway.condition import State
from gateway.config.schema import ServerSettings
from tests.rig import run_cli

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"


def read(name):
    return yaml.safe_load((CONFIG / name).read_text())


COMPOSE = read("compose.yaml")
SERVICES = COMPOSE["services"]


def mounts(service):
    pairs = (volume.split(":")[:2] for volume in SERVICES[service]["volumes"])
    return {inside: CONFIG / outside for outside, inside in pairs if outside not in COMPOSE["volumes"]}


def on_host(service, path):
    (found,) = (outside / Path(path).relative_to(at) for at, outside in mounts(service).items() if path.startswith(at))
    return found


def test_the_dashboard_is_current_and_names_every_state():
    script = runpy.run_path(str(CONFIG / "grafana/generate.py"))
    assert script["OUTPUT"].read_text() == script["render"](), "run: python config/grafana/generate.py"
    assert set(script["STATES"]) == set(State)


def test_panels_are_standard_and_do_not_overlap():
    panels = json.loads((CONFIG / "grafana/dashboards/gateway.json").read_text())["panels"]
    assert {panel["type"] for panel in panels} <= {"row", "stat", "bargauge", "timeseries", "state-timeline", "table"}
    assert len({panel["id"] for panel in panels}) == len(panels)
    boxes = [panel["gridPos"] for panel in panels]
    cells = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


def test_every_alert_links_to_its_runbook():
    headings = re.findall(r"^## (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    (group,) = read("prometheus/alerts.yml")["groups"]
    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in group["rules"]}
    assert links == {heading: f"docs/runbooks.md#{heading.lower()}" for heading in headings}


def test_compose_mounts_what_its_services_read():
    assert all(path.is_dir() for service in SERVICES for path in mounts(service).values())
    assert (CONFIG / SERVICES["gateway"]["build"] / "Dockerfile").is_file()
    assert on_host("prometheus", "/etc/prometheus/prometheus.yml").is_file()
    (job,) = read("prometheus/prometheus.yml")["scrape_configs"]
    assert [job["authorization"]["credentials_file"]] == [
        f"/run/secrets/{name}" for name in SERVICES["prometheus"]["secrets"]
    ]
    (provider,) = read("grafana/provisioning/dashboards/gateway.yaml")["providers"]
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert on_host("grafana", home) in on_host("grafana", provider["options"]["path"]).iterdir()


def test_compose_is_private_and_lets_streams_finish():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        for name, value in service.get("environment", {}).items():
            assert not name.endswith(("_KEY", "_PASSWORD")) or re.fullmatch(r"\$\{\w+:\?.+\}", value), name
    assert int(SERVICES["gateway"]["stop_grace_period"].removesuffix("s")) > ServerSettings().shutdown_grace


def test_the_priority_file_of_compose_passes_check(tmp_path, upstream):
    command, variables = SERVICES["gateway"]["command"], SERVICES["gateway"]["environment"]
    config = read(on_host("gateway", command[command.index("--config") + 1]))
    for name, provider in config["providers"].items():
        provider["base_url"] = upstream.provider(name).url
    config["server"] = {"host": command[command.index("--host") + 1]}
    (tmp_path / "gateway.yaml").write_text(yaml.safe_dump(config))
    result = run_cli("check", "--config", "gateway.yaml", cwd=tmp_path, env={name: f"a-{name}" for name in variables})
    assert result.returncode == 0, result.stdout
    assert "warning" not in result.stdout
