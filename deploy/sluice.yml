# The operator's file of every machine in docker-compose.yml. Add your own keys below,
# such as github, slack and models, and their secrets under x-sluice there.
temporal:
  address: temporal:7233
  namespace: sluice
  tls: false # the network between the containers is private
storage:
  url: http://minio:9000
  bucket: sluice
  access_key: {env: MINIO_ROOT_USER}
  secret_key: {env: MINIO_ROOT_PASSWORD}
  key: {env: SLUICE_STORAGE_KEY}
cluster:
  timeout: 15s
  drain: 5m
# Each worker sees the whole host, so give it no more than a third.
sandbox: {capacity: {cpus: 4, memory: 4GiB, disk: 30GiB}}
