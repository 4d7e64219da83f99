# Any image with Python 3.11 or later, and its venv module, will do.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml README.md .ci/constraints.txt ./
COPY extender extender
RUN python3 -m venv /opt/kube-extender \
    && /opt/kube-extender/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/kube-extender/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="kube-extender" \
      org.opencontainers.image.description="A GPU-aware, topology-aware Kubernetes scheduler extender"
COPY --from=build /opt/kube-extender /opt/kube-extender
# The command's own default is loopback, which nothing outside a container can reach.
ENV PATH=/opt/kube-extender/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    KUBE_EXTENDER_HOST=0.0.0.0
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["kube-extender"]
CMD ["serve"]
