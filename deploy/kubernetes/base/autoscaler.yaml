apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: spectrad
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: spectrad }
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # Heavy requests gather in the queue. ../monitoring/adapter-values.yaml defines the metric.
    - type: Pods
      pods:
        metric: { name: spectrad_waiting_requests }
        target: { type: AverageValue, averageValue: "8" }
    # Small ones use up the cores in gRPC, before they reach it.
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  behavior:
    # A queue grows much faster than the load, so its length overstates how many pods are missing.
    scaleUp:
      stabilizationWindowSeconds: 60
      policies:
        - { type: Pods, value: 2, periodSeconds: 60 }
    scaleDown:
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
