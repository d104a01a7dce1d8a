# Any Debian-like image with Python 3.11+, venv and CA certificates.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/gateway
COPY . /src
RUN /opt/gateway/bin/pip install --no-cache-dir --disable-pip-version-check "/src[all]"

FROM ${BASE}
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:/usr/local/bin:/usr/bin:/bin
# Spend is kept below /var/lib/llm-gateway, unless the priority file has shared_state.
ENV XDG_STATE_HOME=/var/lib
RUN install -d -o 10001 -g 10001 /var/lib/llm-gateway
VOLUME /var/lib/llm-gateway
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8080
# http.client, because urllib would send the check to HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080, timeout=3); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# No shell in between, so that SIGTERM and SIGHUP reach the gateway.
ENTRYPOINT ["llm-gateway"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
