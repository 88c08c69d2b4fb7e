# docker build --target cpu --tag spectrad:cpu .
# docker build --target gpu --tag spectrad:gpu .
#
# Docker's legacy builder runs every stage above the target, so the CPU's stages come first.

# Debian or a derivative. Unless it has micromamba, mamba or conda, micromamba is fetched.
ARG BUILD_BASE=debian:trixie-slim
# Anything with glibc 2.28 or newer, bash and useradd.
ARG RUNTIME_BASE=debian:trixie-slim

FROM ${BUILD_BASE} AS builder
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /spectrad
COPY environment.yml environment-cuda.yml scripts/toolchain.sh ./
# The tests' and the linters' packages end the list.
RUN sed -i '/^  # Tests$/,$d' environment.yml

FROM ${RUNTIME_BASE} AS runtime
RUN groupadd --gid 65532 spectrad \
 && useradd --uid 65532 --gid 65532 --no-log-init --no-create-home --home-dir /nonexistent \
      --shell /usr/sbin/nologin --key UID_MAX=65532 spectrad \
 && install --directory --owner 65532 --group 65532 /var/cache/spectrad
# For --local_socket. An empty volume that is mounted here takes this owner and mode.
RUN install --directory --owner 65532 --group 65532 --mode 750 /run/spectrad
# A base with a CA bundle of its own keeps it, since that may hold private authorities.
RUN test -s /etc/ssl/certs/ca-certificates.crt || test -s /etc/pki/tls/certs/ca-bundle.crt \
 || { mkdir -p /etc/ssl/certs && ln -sf /opt/spectrad/share/ca-certificates.crt /etc/ssl/certs; }
# [::] is every address: IPv4, and IPv6 where the host has it.
ENV PATH=/opt/spectrad/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    SPECTRAD_LISTEN="[::]:50051"
USER 65532:65532
# 9464 is for SPECTRAD_METRICS_LISTEN=[::]:9464.
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["spectrad-health"]
ENTRYPOINT ["spectrad"]

FROM builder AS cpu-build
RUN root=/spectrad bash -euc 'source toolchain.sh && use_toolchain 0'
COPY . source
RUN source/scripts/image_compile.sh cpu /out

FROM runtime AS cpu
COPY --from=cpu-build /out/spectrad /opt/spectrad

FROM builder AS gpu-build
RUN root=/spectrad bash -euc 'source toolchain.sh && use_toolchain 1'
COPY . source
# One GPU architecture, such as 90; empty for sm_75 to sm_120.
ARG SPECTRAD_CUDA_ARCH=
RUN source/scripts/image_compile.sh gpu /out

FROM runtime AS gpu
# NVIDIA's libraries are large and seldom change, so they have a layer of their own.
COPY --from=gpu-build /out/cuda /usr/local/cuda/lib64
COPY --from=gpu-build /out/spectrad /opt/spectrad
# The NVIDIA container runtime reads NVIDIA_*. Some clusters mount the driver in /usr/local/nvidia.
ENV SPECTRAD_DEVICE=cuda \
    CUDA_CACHE_PATH=/var/cache/spectrad \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
VOLUME /var/cache/spectrad

# The default target.
FROM cpu
