"""Builds Kubernetes manifests with kustomize, and evaluates their network policies."""

from support.deploy_tools import parse_yaml, run_tool

# The namespace in which the tests take the server to run.
OWN_NAMESPACE = "signals"
APP_LABEL, NAMESPACE_LABEL = "app.kubernetes.io/name", "kubernetes.io/metadata.name"


class Manifests:
    """The output of `kustomize build` for a folder, with the server's Deployment picked out."""

    def __init__(self, folder):
        self.text = run_tool("kustomize", "build", folder)
        self.specs = {
            (item["kind"], item["metadata"]["name"]): item["spec"] for item in parse_yaml(self.text)
        }
        self.deployment = self.specs["Deployment", "spectrad"]
        self.labels = self.deployment["template"]["metadata"]["labels"]
        self.pod = self.deployment["template"]["spec"]
        [self.container] = self.pod["containers"]
        self.environment = {entry["name"]: entry["value"] for entry in self.container["env"]}
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}

    def ports_open_to(self, namespace, app):
        """The names of the server's ports that a pod may reach, by the rules of NetworkPolicy."""

        def selects(selector, labels):
            assert set(selector) <= {"matchLabels"}
            return selector.get("matchLabels", {}).items() <= labels.items()

        def matches(peer):
            assert set(peer) <= {"namespaceSelector", "podSelector"}
            if "namespaceSelector" in peer:
                near = selects(peer["namespaceSelector"], {NAMESPACE_LABEL: namespace})
            else:
                near = namespace == OWN_NAMESPACE
            return near and selects(peer.get("podSelector", {}), {APP_LABEL: app})

        policies = [
            spec
            for (kind, _), spec in self.specs.items()
            if kind == "NetworkPolicy"
            and "Ingress" in spec.get("policyTypes", ["Ingress"])
            and selects(spec["podSelector"], self.labels)
        ]
        # A pod without a policy admits everything. A rule that lists no peers admits all peers,
        # and one that lists no ports admits all ports.
        rules = [rule for policy in policies for rule in policy["ingress"]] if policies else [{}]
        return {
            name
            for name, number in self.ports.items()
            for rule in rules
            if not rule.get("from") or any(map(matches, rule["from"]))
            if not rule.get("ports") or {"port": number} in rule["ports"]
        }
