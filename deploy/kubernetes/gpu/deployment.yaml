apiVersion: apps/v1
kind: Deployment
metadata:
  name: spectrad
spec:
  # A pod stops before its successor starts, so that an update needs no spare GPU.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: spectrad
          env:
            - { name: SPECTRAD_DEVICE, value: cuda }
          # The cores limit the rate before the GPU does: see "Sizing" in docs/deployment.md.
          resources:
            requests: { cpu: "8", memory: 16Gi }
            limits: { cpu: "8", memory: 16Gi, nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: kernels, mountPath: /var/cache/spectrad }
      volumes:
        - { name: kernels, emptyDir: {} }
