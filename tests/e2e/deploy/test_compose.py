"""What Compose makes of deploy/compose.yaml, and that the real programs accept its settings."""

import re
import subprocess
from pathlib import Path

import pytest

from support.deploy_tools import (
    DEPLOY,
    compose_config,
    read_yaml,
    seconds,
    seconds_to_stop,
    server_with,
)
from support.docker_engine import first_action
from support.ghz import GHZ, SCENARIOS, assert_every_call_succeeds
from support.paths import ROOT
from support.scrape import scrape
from support.service import Service

GPU, EVERY_PROFILE = "--file=compose.gpu.yaml", "--profile=*"
SERVERS = ["spectrad", "replica"]

on_both_devices = pytest.mark.parametrize("files", [[], [GPU]], ids=["cpu", "gpu"])


def services(*flags, **variables):
    return compose_config(*flags, EVERY_PROFILE, **variables)["services"]


def on_host(service, path):
    """The file that `path` is in the service's container."""
    [file] = [
        Path(volume["source"]) / Path(path).relative_to(volume["target"])
        for volume in service["volumes"]
        if volume["type"] == "bind" and Path(path).is_relative_to(volume["target"])
    ]
    assert file.exists()
    return file


def published(config):
    return {
        name: [(port["host_ip"], int(port["published"]), port["target"]) for port in ports]
        for name, service in config.items()
        if (ports := service.get("ports"))
    }


@on_both_devices
def test_each_profile_is_valid_without_the_others(files):
    profiles = {name for each in services(*files).values() for name in each.get("profiles", [])}
    assert profiles
    for profile in profiles:
        assert compose_config(*files, f"--profile={profile}")["services"]


@on_both_devices
def test_ports_are_published_on_loopback_only(files):
    hosts = {host for ports in published(services(*files)).values() for host, _, _ in ports}
    assert hosts == {"127.0.0.1"}


@on_both_devices
def test_every_container_is_confined(files):
    for name, service in services(*files).items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
        assert "no-new-privileges:true" in service["security_opt"], name
        assert not {"cap_add", "network_mode", "privileged", "user"} & set(service), name
        for volume in service.get("volumes", []):
            if volume["type"] == "bind":
                assert volume["read_only"], name
                assert on_host(service, volume["target"]).is_relative_to(DEPLOY), name


def test_third_party_images_are_pinned_to_a_release():
    for name, service in services().items():
        if name not in SERVERS:
            assert re.search(r":v?\d+\.\d+\.\d+(-alpine)?$", service["image"]), name


def test_the_override_gives_every_server_the_gpu_and_changes_nothing_else():
    plain, changed = services(), services(GPU)
    for name in SERVERS:
        before, server = plain.pop(name), changed.pop(name)
        assert server["build"] == before["build"] | {"target": "gpu"}
        # Under the same name, one device's image would replace the other's.
        assert server["image"] != before["image"]
        assert server["environment"] == before["environment"] | {"SPECTRAD_DEVICE": "cuda"}
        assert "nvidia" not in str(before.get("deploy"))
        assert server["deploy"]["resources"]["reservations"]["devices"]
    assert changed == plain
    chosen = services(GPU, SPECTRAD_DEVICE="cuda:0,1")["spectrad"]
    assert chosen["environment"]["SPECTRAD_DEVICE"] == "cuda:0,1"


def test_variables_move_the_published_ports():
    numbers = {"spectrad": 1, "haproxy": 2, "prometheus": 3, "grafana": 4}
    ports = published(services(**{f"{name.upper()}_PORT": str(n) for name, n in numbers.items()}))
    assert {name: port for name, [(_, port, _)] in ports.items()} == numbers


@pytest.mark.skipif(not (ROOT / "Dockerfile").exists(), reason="an archive has no Dockerfile")
@on_both_devices
@pytest.mark.parametrize("name", SERVERS)
def test_our_image_is_never_pulled_and_is_built_only_if_missing_or_asked_for(tmp_path, files, name):
    assert first_action(tmp_path, *files, "up", name, has_images=False) == "build"
    assert first_action(tmp_path, *files, "up", name, has_images=True) == "start"
    assert first_action(tmp_path, *files, "up", "--build", name, has_images=True) == "build"
    assert "Skipped" in first_action(tmp_path, *files, "pull", name, has_images=False)


def test_the_load_test_does_not_build_the_servers_image_again(tmp_path):
    assert first_action(tmp_path, "run", "--rm", "-T", "ghz", has_images=True) == "start"


@pytest.mark.parametrize("name", SERVERS)
def test_the_grace_period_outlasts_the_drain(name):
    service = services()[name]
    assert seconds(service["stop_grace_period"]) > seconds_to_stop(service["environment"])
    longer = services(SPECTRAD_STOP_GRACE_PERIOD="90s")[name]
    assert seconds(longer["stop_grace_period"]) == 90


def test_every_flag_that_names_no_file_has_its_variable(build_dir):
    usage = subprocess.check_output([build_dir / "bin/spectrad", "--help"], text=True)
    flags = set(re.findall(r"--(?!help|version|tls_|token_file)(\w+)", usage))
    for name in SERVERS:
        assert set(services()[name]["environment"]) == {f"SPECTRAD_{f.upper()}" for f in flags}


@pytest.mark.parametrize("name", SERVERS)
def test_the_server_starts_with_the_default_environment(build_dir, name):
    with (
        server_with(build_dir, services()[name]["environment"]) as server,
        Service(server.address) as service,
    ):
        service.assert_serving()
        assert server.device == "cpu"
        assert scrape(server)["spectrad_lanes"] > 0


def test_the_server_starts_with_the_environment_for_the_gpu(build_dir, needs_gpu):
    with server_with(build_dir, services(GPU)["spectrad"]["environment"]) as server:
        assert server.device.startswith("cuda")


@pytest.mark.parametrize("name", SERVERS)
def test_a_limit_in_the_shell_reaches_the_server_but_an_address_does_not(build_dir, name):
    shell = {
        "SPECTRAD_MEMORY_BUDGET_BYTES": str(2**28),
        "SPECTRAD_DRAIN_DELAY": "0s",
        "SPECTRAD_LISTEN": "127.0.0.1:1",
    }
    environment = services(**shell)[name]["environment"]
    assert environment["SPECTRAD_LISTEN"] == "[::]:50051"
    with server_with(build_dir, environment) as server:
        assert scrape(server)["spectrad_memory_budget_bytes"] == 2**28


@on_both_devices
def test_the_manuals_container_reaches_the_socket_on_the_volume(
    build_dir, connect, tmp_path, files
):
    manual = (ROOT / "docs/deployment.md").read_text()
    (tmp_path / "more.yaml").write_text(re.search(r"services:\n  worker:[^`]+", manual)[0])
    config = services(*files, f"--file={tmp_path / 'more.yaml'}")
    worker, ours = config["worker"], config["spectrad"]
    [theirs] = worker["volumes"]
    [own] = [volume for volume in ours["volumes"] if volume["source"] == theirs["source"]]
    assert own["type"] == "volume" and not own.get("read_only")
    dialled = Path(worker["environment"]["SPECTRAD_SERVER"].removeprefix("local:"))
    inside = Path(own["target"]) / dialled.relative_to(theirs["target"])
    with server_with(build_dir, ours["environment"] | {"SPECTRAD_DEVICE": "cpu"}) as server:
        client = connect(f"local:{server.root}{inside}")
        assert client.describe().shared_memory and client.fft([3, 1]).tolist() == [4, 2]


@pytest.mark.skipif(not (ROOT / "Dockerfile").exists(), reason="an archive has no Dockerfile")
def test_the_images_user_owns_the_folder_of_every_volume():
    """An empty volume takes the owner of the image's folder, and otherwise belongs to root."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    user, group = re.search(r"^USER (\d+):(\d+)", dockerfile, re.MULTILINE).groups()
    owned = re.findall(rf"install --directory --owner {user} --group {group} .*?(/\S+)", dockerfile)
    assert {volume["target"] for volume in services(GPU)["spectrad"]["volumes"]} == set(owned)


def test_haproxy_looks_up_the_service_that_has_the_replicas():
    config = services()
    text = on_host(config["haproxy"], config["haproxy"]["command"][2]).read_text()
    replica = config[re.search(r"\$\{SPECTRAD_REPLICAS-(\w+)\}", text)[1]]
    assert replica["deploy"]["replicas"] > 1


def test_prometheus_scrapes_the_ports_that_the_services_open():
    config = services()
    scraping = read_yaml(on_host(config["prometheus"], "/etc/prometheus/prometheus.yml"))
    targets = set()
    for job in scraping["scrape_configs"]:
        targets |= {name for group in job.get("static_configs", []) for name in group["targets"]}
        for lookup in job["dns_sd_configs"]:
            targets |= {f"{name.removesuffix('.')}:{lookup['port']}" for name in lookup["names"]}
    exporter = on_host(config["haproxy"], config["haproxy"]["command"][-1]).read_text()
    assert targets == {
        "haproxy" + re.search(r"LISTEN-(:\d+)", exporter)[1],
        *(
            config[name]["environment"]["SPECTRAD_METRICS_LISTEN"].replace("[::]", name)
            for name in SERVERS
        ),
    }


def test_grafana_is_pointed_at_prometheus_and_the_dashboard():
    config = services()
    grafana = config["grafana"]

    def provisioned(kind):
        [file] = on_host(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return read_yaml(file)

    [source] = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://prometheus:{config['prometheus']['ports'][0]['target']}"
    scraping = read_yaml(DEPLOY / "prometheus/prometheus.yml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
    [provider] = provisioned("dashboards")["providers"]
    [dashboard] = on_host(grafana, provider["options"]["path"]).iterdir()
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert on_host(grafana, home) == dashboard


@pytest.mark.skipif(not GHZ, reason="ghz is not installed: run the tests with ./dev test")
@pytest.mark.parametrize("scenario", ["", *SCENARIOS])
def test_real_ghz_takes_the_arguments_of_the_load_test(server, scenario):
    ghz = services(GHZ_SCENARIO=scenario)["ghz"]
    _, flag, target = ghz["entrypoint"]
    file = on_host(ghz, flag.removeprefix("--config="))
    assert (file.stem, target, ghz["restart"]) == (scenario or "small-fft", "spectrad:50051", "no")
    assert_every_call_succeeds(GHZ, f"--config={file}", server.address)


def test_the_load_test_can_aim_at_the_balancer():
    assert services(GHZ_TARGET="haproxy")["ghz"]["entrypoint"][-1] == "haproxy:50051"
