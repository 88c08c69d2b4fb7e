# One GPU for each pod. The cluster needs NVIDIA's device plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - { name: spectrad, newTag: gpu }
patches:
  - path: deployment.yaml
