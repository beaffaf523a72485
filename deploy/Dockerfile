# From the repository's root:
#   docker build -f deploy/Dockerfile -t skerry:local .
#   docker build -f deploy/Dockerfile -t skerry-gpu:local --target gpu .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml README.md ./
COPY skerry skerry
# skerry/ holds only links to these three, and COPY keeps a link as a link.
COPY scheduler scheduler
COPY storage storage
COPY worker worker
ARG EXTRAS=convert,postgres,s3,parquet
# `convert` takes PyTorch's CPU build, which only PyTorch's own index has.
RUN case "${EXTRAS}" in *convert*) export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu;; esac \
    && python -m venv /opt/skerry && /opt/skerry/bin/pip install ".[${EXTRAS}]"

FROM build AS build-gpu
# PyTorch's CUDA build replaces its CPU build, and brings the libraries that ONNX Runtime needs too.
# Both distributions of that own the folder onnxruntime/, so one must go first.
RUN /opt/skerry/bin/pip uninstall --yes torch \
    && /opt/skerry/bin/pip install ".[torch]" \
    && /opt/skerry/bin/pip uninstall --yes onnxruntime \
    && /opt/skerry/bin/pip install onnxruntime-gpu

FROM ${PYTHON_IMAGE} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-dejavu-core ocl-icd-libopencl1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 skerry \
    && useradd --uid 10001 --gid skerry --no-log-init --home-dir /var/lib/skerry skerry \
    && install -d -o skerry -g skerry /var/lib/skerry /artifacts
ENV PATH=/opt/skerry/bin:$PATH PYTHONUNBUFFERED=1 SKERRY_HOME=/var/lib/skerry
WORKDIR /media
EXPOSE 8750 5555
# tini reaps orphans, and passes SIGTERM to the parent alone, so a worker finishes its chunks.
ENTRYPOINT ["tini", "--"]
CMD ["skerry", "--help"]

FROM runtime AS gpu
COPY --from=build-gpu /opt/skerry /opt/skerry
# NVIDIA's container toolkit mounts the driver, but does not register it for OpenCL. CUDA's own
# libraries came from pip, into folders that the linker does not search.
RUN mkdir -p /etc/OpenCL/vendors \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd \
    && find /opt/skerry -type d -path '*/nvidia/*/lib' > /etc/ld.so.conf.d/skerry-cuda.conf \
    && ldconfig
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001:10001

FROM runtime AS cpu
COPY --from=build /opt/skerry /opt/skerry
USER 10001:10001
