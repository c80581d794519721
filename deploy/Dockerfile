# From the top of the checkout: docker build --file deploy/Dockerfile --tag headrace:0.1.0 .

# The program links to the system's libraries, so both stages are of one release.
FROM debian:12-slim AS build
WORKDIR /source
COPY tools/install-system-packages tools/
RUN tools/install-system-packages build
COPY CMakeLists.txt LICENSE README.md pyproject.toml ./
COPY cmake cmake
COPY python python
COPY src src
RUN python3 -m venv /opt/headrace && /opt/headrace/bin/pip install --no-cache-dir ".[csi]"

FROM debian:12-slim
# FFmpeg's libraries are loaded only when a node decodes video or audio, and libfabric for RDMA.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates fuse3 python3 tini \
        libcurl4 libfmt9 libfuse3-3 libisal2 libjpeg62-turbo libpng16-16 libpq5 \
        libprometheus-cpp-core1.0 libprometheus-cpp-pull1.0 libpugixml1v5 libseccomp2 \
        libsimdjson14 libsnappy1v5 libsqlite3-0 libssl3 libtirpc3 libwebp7 libwebpdemux2 \
        libxxhash0 libzstd1 zlib1g \
        libavcodec59 libavformat59 libswresample4 libswscale6 libfabric1 \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 7400 headrace \
    && useradd --uid 7400 --gid 7400 --home-dir /var/lib/headrace --create-home headrace
COPY --from=build /opt/headrace /opt/headrace
ENV PATH=/opt/headrace/bin:$PATH
USER 7400:7400
EXPOSE 7400
# A mount's process has no parent of its own to collect it.
ENTRYPOINT ["tini", "--"]
CMD ["headrace", "--help"]
