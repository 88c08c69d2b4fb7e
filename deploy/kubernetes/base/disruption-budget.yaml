apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spectrad
spec:
  maxUnavailable: 1
  # A pod on a broken GPU must not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: spectrad
