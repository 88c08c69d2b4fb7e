"""The alerts, the dashboard and the autoscaler's rule, against a real Prometheus."""

import concurrent.futures
import contextlib
import itertools
import json
import math
import os
import re
import subprocess
import threading
import urllib.parse
import urllib.request

import numpy as np

from support.deploy_tools import DEPLOY, find_tool, read_yaml, run_tool
from support.pressure import METRICS, wait_until
from support.replicas import HAPROXY_CONFIG, HOSTS, NAME, Replicas, reserved_port
from support.scrape import metrics_url
from support.server_process import PATIENCE_SECONDS
from support.service import Service, step_request
from support.steps import fft, top_k

COMPOSE_CONFIG = DEPLOY / "prometheus/prometheus.yml"
CLUSTER_CONFIG = DEPLOY / "kubernetes/monitoring/scrape.yaml"
ALERTS, ALERT_TESTS = DEPLOY / "prometheus/alerts.yml", DEPLOY / "prometheus/alerts_test.yml"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/spectrad.json").read_text())


def alert_rules():
    return [rule for group in read_yaml(ALERTS)["groups"] for rule in group["rules"]]


def selectors_in(query):
    """Each metric that a query reads, with the text of its matchers."""
    rest = re.sub(r"\b(by|without|on|ignoring) *\(.*?\)|\[.*?\]|\b(and|or|unless)\b", "", query)
    return re.findall(r"\b([a-zA-Z_]\w*)\b(?! *\()(?:\{(.*?)\})?", rest)


class Prometheus:
    """A Prometheus client. Its assertions wait for the scrapes that they need."""

    def __init__(self, address):
        self._address = address

    def ask(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(url, timeout=PATIENCE_SECONDS) as response:
            return json.load(response)["data"]

    def labels_of(self, query):
        """The labels of each series in the answer that has a number for its value."""
        result = self.ask("query", query=query)["result"]
        return [row["metric"] for row in result if math.isfinite(float(row["value"][1]))]

    def assert_answers(self, query):
        found = []
        with contextlib.suppress(AssertionError):
            wait_until(lambda: found.extend(self.labels_of(query)) or found)
        assert found, f"no series for {query}"
        return found

    def assert_all_parts_exist(self, query):
        """A whole query can have an answer though a metric, label or value in it is misspelt."""
        selectors = selectors_in(query)
        assert selectors, query
        labels = set()
        for metric, matchers in selectors:
            labels.update(*self.assert_answers(f"{metric}{{{matchers}}}"))
            for label, values in re.findall(r'(\w+)[=!~]+"(.+?)"', matchers):
                for value in values.split("|"):
                    self.assert_answers(f'{metric}{{{label}=~"{value}", {label}!=""}}')
        for grouping in re.findall(r"\b(?:by|without|on|ignoring) *\((.*?)\)", query):
            assert set(grouping.split(", ")) <= labels, query


@contextlib.contextmanager
def running(command, log, **options):
    with open(log, "wb") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def prometheus_with(config, targets, folder):
    """Runs Prometheus on `config`. `targets` has static configs to replace each job's discovery."""
    config = config | {"rule_files": [str(ALERTS)]}
    for job in config["scrape_configs"]:
        for key in [key for key in job if key.endswith("_sd_configs")]:
            del job[key]
        job.update(static_configs=targets[job["job_name"]], scrape_interval="1s")
    (folder / "config.yml").write_text(json.dumps(config))
    flags = ["--config.file=config.yml", "--storage.tsdb.path=data"]
    command = [find_tool("prometheus"), *flags, "--web.listen-address=127.0.0.1:0"]
    log = folder / "prometheus.log"
    with running(command, log, cwd=folder) as process:
        wait_until(lambda: process.poll() is not None or "Server is ready" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield Prometheus(re.search(r'"Listening on".* address=(\S+)', log.read_text())[1])


@contextlib.contextmanager
def haproxy_in_front_of(replicas, folder):
    """Runs HAProxy with its exporter, and yields the exporter's address."""
    with reserved_port(["127.0.0.1"]) as port, reserved_port(["127.0.0.1"]) as metrics_port:
        settings = {
            "SPECTRAD_BALANCER_LISTEN": f"127.0.0.1:{port}",
            "SPECTRAD_BALANCER_METRICS_LISTEN": f"127.0.0.1:{metrics_port}",
            "SPECTRAD_NAMESERVER": replicas.dns.address,
            "SPECTRAD_REPLICAS": NAME,
            "SPECTRAD_REPLICA_PORT": str(replicas.port),
        }
        files = ["-f", HAPROXY_CONFIG, "-f", DEPLOY / "prometheus/haproxy-metrics.cfg"]
        command = [find_tool("haproxy"), *files]
        with running(command, folder / "haproxy.log", env=os.environ | settings):
            yield settings["SPECTRAD_BALANCER_METRICS_LISTEN"]


@contextlib.contextmanager
def load_on(server):
    done = threading.Event()

    def send():
        with Service(server.address) as service:
            while not done.wait(0.05):
                service.call_all([step_request(np.ones(1024, "c8"), fft())] * 4)
                service.assert_refuses(step_request(np.ones(4), top_k(9)), "INVALID_ARGUMENT")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            done.set()
            sending.result()


def metrics_address(server):
    return urllib.parse.urlsplit(metrics_url(server)).netloc


def assert_the_dashboard_has_data(prometheus):
    source, instance = DASHBOARD["templating"]["list"]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", instance["query"]).groups()
    [server] = prometheus.assert_answers(selector)
    for panel, chosen in itertools.product(
        DASHBOARD["panels"], [instance["allValue"], server[label]]
    ):
        assert panel["datasource"]["uid"] == f"${{{source['name']}}}"
        for target in panel["targets"]:
            query = target["expr"].replace("$__rate_interval", "1m").replace("$instance", chosen)
            prometheus.assert_all_parts_exist(query)
            for labels in prometheus.assert_answers(query):
                assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= set(labels)


def assert_measures_and_is_quiet(prometheus, rule):
    prometheus.assert_all_parts_exist(rule["expr"])
    # Query the rule without its threshold. It then has a value if its operands' labels match.
    parts = re.fullmatch(r"absent\((.*)\)|(.*)\s(?:==|>=?) .*", rule["expr"], re.DOTALL)
    for labels in prometheus.assert_answers(parts[1] or parts[2]):
        assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= set(labels)
    # How long requests wait depends on the machine.
    if rule["alert"] != "SpectradSlowQueue":
        wait_until(lambda: not prometheus.labels_of(rule["expr"]))


def test_promtool_accepts_the_configuration_and_the_rules():
    # Not CLUSTER_CONFIG: Debian builds promtool without discovery in Kubernetes.
    run_tool("promtool", "check", "config", COMPOSE_CONFIG)
    run_tool("promtool", "check", "rules", ALERTS)
    assert read_yaml(COMPOSE_CONFIG)["rule_files"] == [ALERTS.name]


def test_each_alert_fires_and_stays_quiet_when_it_should():
    run_tool("promtool", "test", "rules", ALERT_TESTS)
    cases = {
        (case["alertname"], "exp_alerts" in case)
        for test in read_yaml(ALERT_TESTS)["tests"]
        for case in test["alert_rule_test"]
    }
    assert cases == {(rule["alert"], fires) for rule in alert_rules() for fires in [True, False]}


def test_every_selector_of_a_query_is_found():
    query = 'sum by (le) (rate(a_total{b=~"c|d"}[1m])) / on (e) (f2 > 2 * 2^30) or vector(0)'
    assert selectors_in(query) == [("a_total", 'b=~"c|d"'), ("f2", "")]


def test_the_panels_have_ids_and_places_of_their_own():
    panels = DASHBOARD["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    covered = np.zeros([max(p["gridPos"]["y"] + p["gridPos"]["h"] for p in panels), 24], int)
    for panel in panels:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        covered[y : y + height, x : x + width] += 1
    assert (covered == 1).all()


def test_under_compose_every_query_finds_its_series(
    build_dir, device_option, start_server, tmp_path
):
    config, rules = read_yaml(COMPOSE_CONFIG), alert_rules()
    with Replicas(build_dir, device_option) as replicas, contextlib.ExitStack() as stack:
        # Prometheus goes on scraping once the server has stopped, so the port must stay ours.
        metrics_port = stack.enter_context(reserved_port(["127.0.0.1"]))
        server = start_server(
            f"--metrics_listen=127.0.0.1:{metrics_port}", listen=f"{HOSTS[0]}:{replicas.port}"
        )
        replicas.dns.hosts = HOSTS[:1]
        targets = {
            "spectrad": [{"targets": [metrics_address(server)]}],
            "haproxy": [
                {"targets": [stack.enter_context(haproxy_in_front_of(replicas, tmp_path))]}
            ],
        }
        prometheus = stack.enter_context(prometheus_with(config, targets, tmp_path))
        with load_on(server):
            assert_the_dashboard_has_data(prometheus)
            for rule in rules:
                assert_measures_and_is_quiet(prometheus, rule)

        assert server.stop() == 0
        queries = {rule["alert"]: rule["expr"] for rule in rules}
        for name in "SpectradDown", "SpectradBalancerEmpty":
            prometheus.assert_answers(queries[name])


def test_in_a_cluster_every_query_finds_its_series(start_server, tmp_path):
    config = read_yaml(CLUSTER_CONFIG)
    [rule] = read_yaml(CLUSTER_CONFIG.with_name("adapter-values.yaml"))["rules"]["custom"]
    server = start_server(METRICS)
    # Discovery gives a target for each port of each pod.
    discovered = [
        {
            "targets": [metrics_address(server)],
            "labels": {
                "__meta_kubernetes_namespace": "radio",
                "__meta_kubernetes_pod_name": pod,
                "__meta_kubernetes_pod_container_port_name": port,
                "__meta_kubernetes_pod_phase": phase,
            },
        }
        for pod, port, phase in [
            ("first", "metrics", "Running"),
            ("second", "grpc", "Running"),
            ("third", "metrics", "Pending"),
        ]
    ]
    with prometheus_with(config, {"spectrad": discovered}, tmp_path) as prometheus, load_on(server):
        [series] = prometheus.assert_answers(rule["seriesQuery"])
        assert re.search(rule["name"]["matches"], series["__name__"])
        resources = rule["resources"]["overrides"]
        label_of = {value["resource"]: label for label, value in resources.items()}
        query = (
            rule["metricsQuery"]
            .replace("<<.Series>>", series["__name__"])
            .replace("<<.GroupBy>>", label_of["pod"])
            .replace("<<.LabelMatchers>>", '{namespace}="radio",{pod}=~"first"'.format(**label_of))
        )
        prometheus.assert_all_parts_exist(query)
        assert prometheus.assert_answers(f"{query} > 0") == [{label_of["pod"]: "first"}]

        assert_the_dashboard_has_data(prometheus)
        for alert in alert_rules():
            if "haproxy" not in alert["expr"]:
                assert_measures_and_is_quiet(prometheus, alert)
