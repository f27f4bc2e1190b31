# The image of docker-compose.yml. The guest kernel and the default image are not in it:
# `sluice setup` builds them into /var/cache/sluice.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      ca-certificates debian-archive-keyring e2fsprogs git mmdebstrap qemu-system-x86 uidmap \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/bin/ /usr/local/bin/
ENV SLUICE_HOME=/var/lib/sluice SLUICE_CACHE=/var/cache/sluice SLUICE_CONFIG=/etc/sluice/sluice.yml
ENTRYPOINT ["sluice"]
CMD ["serve"]
