# Admits only this namespace and the scraper. The kubelet's probes come from the pod's own node,
# which a policy never shuts out. docs/deployment.md shows how to admit others.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: spectrad
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: spectrad
  policyTypes: [Ingress]
  ingress:
    # Every pod in this namespace.
    - from:
        - podSelector: {}
      ports:
        - port: 50051
        - port: 9464
    # Prometheus in the namespace "monitoring", for the metrics only.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
      ports:
        - port: 9464
