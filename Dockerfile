# docker build --target worker --tag insitu-worker .
# docker build --target coordinator --tag insitu-coordinator .

# Any image for x86-64 with glibc 2.34 or later and a shell.
ARG BASE=debian:12-slim
# It must have apt. If it has nvcc and g++ too, the CUDA back end is built.
ARG BUILD_BASE=${BASE}

FROM ${BUILD_BASE} AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/*
COPY . /src
# The cache keeps the toolchain and the compiler's results for the next build.
RUN --mount=type=cache,target=/var/cache/build \
    XDG_CACHE_HOME="${XDG_CACHE_HOME:-/var/cache/build}" /src/scripts/install --without-sdk /out/common \
 && mv /out/common/bin/insitu-worker /out/common/bin/insitu-coordinator /out \
 && rm /out/common/share/insitu/files.txt \
 && install -D -m 644 /usr/share/doc/ca-certificates/copyright \
      /out/common/share/insitu/licenses/ca-certificates/copyright \
 && cp /etc/ssl/certs/ca-certificates.crt /out/common/share/insitu \
 && rm -rf /src/build

FROM ${BASE} AS common
COPY --from=build /out/common /opt/insitu
# Only s3:// uses the public CAs, and a base that has its own keeps them.
RUN echo 'insitu:x:10001:10001:insitu:/var/lib/insitu:/usr/sbin/nologin' >>/etc/passwd \
 && echo 'insitu:x:10001:' >>/etc/group \
 && mkdir -p /data /etc/insitu /etc/ssl/certs \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/insitu \
 && if [ ! -e /etc/ssl/certs/ca-certificates.crt ]; then \
      ln -s /opt/insitu/share/insitu/ca-certificates.crt /etc/ssl/certs; \
    fi
ENV PATH=/opt/insitu/bin:${PATH}
LABEL org.opencontainers.image.licenses=Apache-2.0
# With /tmp, it is all that a daemon writes to.
VOLUME /var/lib/insitu
USER 10001:10001

FROM common AS coordinator
COPY --from=build /out/insitu-coordinator /opt/insitu/bin/
LABEL org.opencontainers.image.title=insitu-coordinator
ENV INSITU_COORDINATOR__STATE=/var/lib/insitu INSITU_COORDINATOR__HTTP=true
HEALTHCHECK --interval=15s --timeout=10s --start-period=1m \
  CMD ["insitu-coordinator", "--config", "/etc/insitu/coordinator.yaml", "--probe", "ready"]
ENTRYPOINT ["insitu-coordinator"]
CMD ["--config", "/etc/insitu/coordinator.yaml"]

FROM common AS worker
COPY --from=build /out/insitu-worker /opt/insitu/bin/
LABEL org.opencontainers.image.title=insitu-worker
ENV INSITU_WORKER__STATE=/var/lib/insitu INSITU_WORKER__HTTP=true
# A worker inspects its data files before it is ready.
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m \
  CMD ["insitu-worker", "--config", "/etc/insitu/worker.yaml", "--probe", "ready"]
ENTRYPOINT ["insitu-worker"]
CMD ["--config", "/etc/insitu/worker.yaml"]
