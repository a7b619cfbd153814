# Any image with Python 3.11 or newer, its venv module and glibc will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# As variables, the constraints also pin the build backend: the first in older pips, the second in newer.
ENV PIP_CONSTRAINT=/src/constraints.txt PIP_BUILD_CONSTRAINT=/src/constraints.txt \
    PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY store store
COPY schedules schedules
COPY worker worker
RUN python3 -m venv /opt/ebbtide \
 && /opt/ebbtide/bin/pip install '.[s3]' \
 && /opt/ebbtide/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="ebbtide" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/ebbtide /opt/ebbtide
# A container with no database URL must not sweep an empty scratch file and look healthy.
ENV PATH=/opt/ebbtide/bin:$PATH \
    EBBTIDE_LISTEN=0.0.0.0:9712 \
    EBBTIDE_REQUIRE_DATABASE_URL=true \
    PYTHONUNBUFFERED=1
# The default policy, ebbtide.toml, is looked for here.
WORKDIR /etc/ebbtide
# Only the embedded broker and the local journal are written, both here, so the root can be read-only.
VOLUME /tmp
USER 10001:10001
EXPOSE 9712
ENTRYPOINT ["ebbtide"]
CMD ["run"]
