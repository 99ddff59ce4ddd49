FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY compressors compressors
COPY proxy proxy
RUN python -m venv /opt/tierwise \
    && /opt/tierwise/bin/pip install --no-cache-dir --disable-pip-version-check --constraint constraints.txt '.[aws,encryption,otel,postgresql]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin tierwise \
    && install --directory --owner 10001 --group tierwise --mode 0700 /data
COPY --from=build /opt/tierwise /opt/tierwise
ENV PATH=/opt/tierwise/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TIERWISE_HOST=0.0.0.0 \
    TIERWISE_PORT=8787 \
    TIERWISE_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8787
# http.client, since urllib would send the check through HTTP_PROXY.
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['TIERWISE_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tierwise"]
CMD ["serve"]
