# docs/guides/service.md says how to build and run this.
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY streamrep /source/streamrep
# Any of kafka, redis, ray and text, with commas between them.
ARG EXTRAS=""
RUN python -m venv /opt/streamrep && /opt/streamrep/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
COPY --from=build /opt/streamrep /opt/streamrep
RUN useradd --system --uid 10001 --create-home streamrep && install -d -o streamrep /data
USER 10001
# Compiled code is kept in the volume, so that only the first start on a processor pays for it.
ENV PATH=/opt/streamrep/bin:$PATH NUMBA_CACHE_DIR=/data/compiled
VOLUME /data
EXPOSE 8000
COPY docker/health.py /opt/streamrep/health.py
HEALTHCHECK --start-period=5m CMD ["python", "/opt/streamrep/health.py"]
ENTRYPOINT ["streamrep", "serve", "--host", "0.0.0.0", "--state", "/data/state"]
