# A cluster on one Linux host with KVM: Temporal on PostgreSQL, MinIO, two servers and
# three workers. docs/cluster.md says how to use it. No port is published.
name: sluice

x-sluice: &sluice
  image: sluice # which the service "setup-1" builds
  pull_policy: never
  init: true
  restart: unless-stopped
  environment:
    MINIO_ROOT_USER: sluice
    MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in .env, as docs/cluster.md shows}
    SLUICE_STORAGE_KEY: ${SLUICE_STORAGE_KEY:?set it in .env, as docs/cluster.md shows}
  configs:
    - {source: sluice, target: /etc/sluice/sluice.yml}

x-server: &server
  <<: *sluice
  command: [serve, --no-tasks]
  depends_on: &services
    namespace: {condition: service_completed_successfully}
    minio: {condition: service_healthy}

x-worker: &worker
  <<: *sluice
  command: [worker]
  # For /dev/kvm, and for the mounts and control groups that confine each VMM.
  privileged: true
  # Longer than cluster.drain, with a minute to park what is left.
  stop_grace_period: 7m

# Builds the guest kernel and the default image, once. That takes mounts, which an image's
# build cannot make. Workers that shared a cache would prune each other's images.
x-setup: &setup
  <<: *sluice
  restart: "no"
  command: [setup, --yes, --no-packages]
  privileged: true

services:
  server-1: {<<: *server, hostname: server-1, volumes: ["server-1:/var/lib/sluice"]}
  server-2: {<<: *server, hostname: server-2, volumes: ["server-2:/var/lib/sluice"]}
  worker-1:
    <<: *worker
    hostname: worker-1
    volumes: ["worker-1:/var/lib/sluice", "cache-1:/var/cache/sluice"]
    depends_on: {<<: *services, setup-1: {condition: service_completed_successfully}}
  worker-2:
    <<: *worker
    hostname: worker-2
    volumes: ["worker-2:/var/lib/sluice", "cache-2:/var/cache/sluice"]
    depends_on: {<<: *services, setup-2: {condition: service_completed_successfully}}
  worker-3:
    <<: *worker
    hostname: worker-3
    volumes: ["worker-3:/var/lib/sluice", "cache-3:/var/cache/sluice"]
    depends_on: {<<: *services, setup-3: {condition: service_completed_successfully}}

  setup-1: {<<: *setup, build: ., volumes: ["cache-1:/var/cache/sluice"]}
  setup-2: {<<: *setup, volumes: ["cache-2:/var/cache/sluice"]}
  setup-3: {<<: *setup, volumes: ["cache-3:/var/cache/sluice"]}

  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/sluice && exec minio server /data --address :9000"]
    environment:
      MINIO_ROOT_USER: sluice
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in .env, as docs/cluster.md shows}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck: {test: [CMD, mc, ready, local], interval: 2s, retries: 30}
    volumes: ["minio:/data"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/cluster.md shows}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal], interval: 2s, retries: 30}
    volumes: ["postgres:/var/lib/postgresql/data"]

  schema:
    image: temporalio/admin-tools:1.32.1
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/cluster.md shows}
    entrypoint: [sh, -ec]
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --db $${pair%:*}"
          $$tool create-database
          $$tool setup-schema -v 0.0
          $$tool update-schema --schema-name "postgresql/v12/$${pair#*:}"
        done
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.1
    restart: unless-stopped
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?set it in .env, as docs/cluster.md shows}
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - {source: temporal, target: /etc/temporal/dynamic.yaml}
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    image: temporalio/admin-tools:1.32.1
    environment: {TEMPORAL_ADDRESS: "temporal:7233", TEMPORAL_NAMESPACE: sluice}
    entrypoint: [sh, -ec]
    command:
      - |
        until temporal operator cluster health; do sleep 1; done
        temporal operator namespace describe || temporal operator namespace create --retention 8760h
        until temporal workflow count; do sleep 1; done
    depends_on: [temporal]

configs:
  sluice: {file: ./deploy/sluice.yml}
  temporal:
    content: |
      frontend.enableServerVersionCheck: [{value: false}]

volumes: {server-1: {}, server-2: {}, worker-1: {}, worker-2: {}, worker-3: {}, cache-1: {}, cache-2: {}, cache-3: {}, minio: {}, postgres: {}}
