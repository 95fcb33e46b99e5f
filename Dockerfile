ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=redis,otel
WORKDIR /src
COPY constraints.txt pyproject.toml README.md ./
COPY routes routes
COPY adapters adapters
COPY reach_proxy reach_proxy
RUN python -m venv /opt/reach \
 && PIP_CONSTRAINT=/src/constraints.txt /opt/reach/bin/pip install --no-cache-dir ".[${EXTRAS}]" \
 && /opt/reach/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/reach /opt/reach
RUN install -d -o 10001 -g 10001 /var/lib/reach
ENV PATH=/opt/reach/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONDONTWRITEBYTECODE=1 \
    REACH_CONFIG=/etc/reach \
    REACH_STATE_DIR=/var/lib/reach
USER 10001:10001
WORKDIR /var/lib/reach
EXPOSE 8080 8081
ENTRYPOINT ["reach"]
CMD ["serve"]
