"""What kustomize makes of deploy/kubernetes, and that the real server accepts its settings."""

import re
import subprocess
import time

import pytest

from support.deploy_tools import (
    DEPLOY,
    read_yaml,
    seconds,
    seconds_to_stop,
    server_with,
)
from support.kubernetes import OWN_NAMESPACE, Manifests
from support.paths import ROOT
from support.python_programs import environment_with
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import Service

FOLDER = DEPLOY / "kubernetes"
VARIANTS = ["base", "gpu"]
SERVING = b"\x08\x01"


@pytest.fixture(scope="module", params=VARIANTS)
def built(request):
    return Manifests(FOLDER / request.param)


def test_everything_selects_the_pods(built):
    assert built.labels == built.deployment["selector"]["matchLabels"]
    assert built.labels == built.specs["PodDisruptionBudget", "spectrad"]["selector"]["matchLabels"]
    for name in "spectrad", "spectrad-headless":
        assert built.labels == built.specs["Service", name]["selector"]
    [job] = read_yaml(FOLDER / "monitoring/scrape.yaml")["scrape_configs"]
    [selector] = job["kubernetes_sd_configs"][0]["selectors"]
    assert [tuple(selector["label"].split("="))] == list(built.labels.items())


def test_services_and_probes_use_the_ports_that_the_server_opens(built):
    assert built.environment["SPECTRAD_LISTEN"] == f"[::]:{built.ports['grpc']}"
    assert built.environment["SPECTRAD_METRICS_LISTEN"] == f"[::]:{built.ports['metrics']}"
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        assert built.container[probe]["grpc"] == {"port": built.ports["grpc"]}
    for name, address in ("spectrad", None), ("spectrad-headless", "None"):
        service = built.specs["Service", name]
        assert (service.get("clusterIP"), service.get("type")) == (address, None)
        # A headless service cannot map one port to another.
        assert service["ports"] == [
            {"name": "grpc", "port": built.ports["grpc"], "targetPort": "grpc"}
        ]


@pytest.mark.parametrize(
    ("namespace", "app", "ports"),
    [
        (OWN_NAMESPACE, "caller", {"grpc", "metrics"}),
        ("monitoring", "prometheus", {"metrics"}),
        ("monitoring", "grafana", set()),
        ("other", "caller", set()),
        ("other", "prometheus", set()),
        ("other", "spectrad", set()),
    ],
)
def test_only_the_own_namespace_and_the_scraper_may_connect(built, namespace, app, ports):
    assert built.ports_open_to(namespace, app) == ports


def test_the_manuals_policy_admits_the_namespaces_that_it_names(tmp_path):
    page = (ROOT / "docs/deployment.md").read_text()
    [policy] = re.findall(r"```yaml\n(apiVersion: networking.*?)```", page, re.DOTALL)
    (tmp_path / "policy.yaml").write_text(policy)
    (tmp_path / "base").symlink_to(FOLDER / "base")
    (tmp_path / "kustomization.yaml").write_text("resources: [base, policy.yaml]")
    built = Manifests(tmp_path)
    assert built.ports_open_to("analysis", "caller") == {"grpc"}
    assert built.ports_open_to("observability", "scraper") == {"metrics"}
    assert built.ports_open_to(OWN_NAMESPACE, "caller") == {"grpc", "metrics"}
    assert built.ports_open_to("other", "caller") == set()


def test_the_pod_runs_without_privileges(built):
    pod, container = built.pod["securityContext"], built.container["securityContext"]
    assert pod["runAsNonRoot"] and pod["runAsUser"] != 0
    assert pod["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["readOnlyRootFilesystem"] and container["allowPrivilegeEscalation"] is False
    assert built.pod["automountServiceAccountToken"] is False
    assert container["capabilities"] == {"drop": ["ALL"]}


def test_the_overlay_asks_for_a_gpu_and_keeps_the_other_settings():
    base, gpu = (Manifests(FOLDER / variant) for variant in VARIANTS)
    assert "nvidia.com/gpu" not in base.container["resources"]["limits"]
    assert "nvidia.com/gpu" in gpu.container["resources"]["limits"]
    assert gpu.container["image"] != base.container["image"]
    assert gpu.environment == base.environment | {"SPECTRAD_DEVICE": "cuda"}


def test_the_grace_period_outlasts_the_drain(built):
    assert built.pod["terminationGracePeriodSeconds"] > seconds_to_stop(built.environment)


def test_a_disruption_or_an_update_leaves_a_pod(built):
    least = built.specs["HorizontalPodAutoscaler", "spectrad"]["minReplicas"]
    assert 0 < built.specs["PodDisruptionBudget", "spectrad"]["maxUnavailable"] < least
    assert built.deployment["strategy"]["rollingUpdate"]["maxUnavailable"] < least


def test_the_autoscaler_owns_the_count_and_asks_for_the_adapters_metric(built):
    autoscaler = built.specs["HorizontalPodAutoscaler", "spectrad"]
    target = autoscaler["scaleTargetRef"]
    assert "replicas" not in built.specs[target["kind"], target["name"]]
    [rule] = read_yaml(FOLDER / "monitoring/adapter-values.yaml")["rules"]["custom"]
    ours = [metric["pods"]["metric"] for metric in autoscaler["metrics"] if "pods" in metric]
    assert ours == [{"name": rule["name"]["as"]}]


def test_the_server_answers_the_probe_and_delays_its_drain(build_dir, built, request):
    if built.environment["SPECTRAD_DEVICE"] != "cpu":
        request.getfixturevalue("needs_gpu")
    with server_with(build_dir, built.environment) as server:
        with Service(server.address) as service:
            assert service.call_with_bytes("Check", b"", "grpc.health.v1.Health") == SERVING
            service.assert_serving()
        assert scrape(server)["spectrad_lanes"] > 0
        signalled = time.monotonic()
    assert time.monotonic() - signalled >= seconds(built.environment["SPECTRAD_DRAIN_DELAY"]) > 0


@pytest.mark.downloads
def test_the_manifests_fit_the_schemas_of_kubernetes(tmp_path):
    files = {variant: Manifests(FOLDER / variant).text for variant in VARIANTS}
    files["misspelt"] = files["base"].replace("readinessProbe", "readynessProbe")
    python = environment_with(tmp_path / "environment", "kubernetes-validate==1.37.0")

    def validate(name, version):
        file = tmp_path / f"{name}.yaml"
        file.write_text(files[name])
        command = [python.with_name("kubernetes-validate"), "--strict", "-k", version, file]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    # The first release with stable gRPC probes, and the newest.
    for version in "1.27", "1.37":
        for variant in VARIANTS:
            ended = validate(variant, version)
            assert (ended.returncode, ended.stdout.count(" passed ")) == (0, 6), ended
    assert validate("misspelt", "1.37").returncode != 0
