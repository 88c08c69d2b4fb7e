apiVersion: apps/v1
kind: Deployment
metadata:
  name: spectrad
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: spectrad
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spectrad
    spec:
      # More than the drain's delay, its timeout, and a few seconds for closing.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # The services' names would become SPECTRAD_ variables, which is where the flags come from.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: spectrad
      containers:
        - name: spectrad
          image: spectrad:cpu
          env:
            # [::] is every address, whether the cluster has IPv4, IPv6 or both.
            - { name: SPECTRAD_LISTEN, value: "[::]:50051" }
            - { name: SPECTRAD_METRICS_LISTEN, value: "[::]:9464" }
            - { name: SPECTRAD_DEVICE, value: cpu }
            # New calls are served until the pod has left the endpoints and DNS.
            - { name: SPECTRAD_DRAIN_DELAY, value: 10s }
            - { name: SPECTRAD_DRAIN_TIMEOUT, value: 25s }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          # The memory budget is half of the limit. Whole cores with equal requests and limits let
          # the static CPU manager pin the pod, and the server then has one lane for each.
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            grpc: { port: 50051 }
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a server whose device fails exits by itself.
          livenessProbe:
            grpc: { port: 50051 }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
