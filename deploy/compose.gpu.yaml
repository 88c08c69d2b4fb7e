# Moves the servers of compose.yaml to the GPU. It needs the NVIDIA Container Toolkit.
#
#   docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up

x-gpu: &gpu
  build:
    target: gpu
  environment:
    SPECTRAD_DEVICE: ${SPECTRAD_DEVICE:-cuda}
  volumes:
    - kernels:/var/cache/spectrad
  deploy:
    resources:
      reservations:
        devices:
          # The server sees every GPU, and uses those that SPECTRAD_DEVICE names.
          - driver: nvidia
            count: all
            capabilities: [gpu]

services:
  spectrad:
    <<: *gpu
    image: spectrad:gpu

  replica:
    <<: *gpu
    image: spectrad-replica:gpu

volumes:
  kernels:
