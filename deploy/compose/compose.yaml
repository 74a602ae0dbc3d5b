# Two regions on one machine, for trying keyward out. Vault and Temporal run in their development modes, and
# nothing here has TLS. See docs/operations.md.
name: keyward

x-keyward: &keyward
  build: ../..
  read_only: true
  tmpfs: [/tmp, "/var/lib/keyward:uid=10001,gid=10001,mode=0700,exec"]
  volumes: ["./keyward.yaml:/etc/keyward/keyward.yaml:ro", "./orders.yaml:/etc/keyward/orders.yaml:ro"]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

x-server: &server
  <<: *keyward
  security_opt: [no-new-privileges]
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8082/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    interval: 10s

x-worker: &worker
  <<: *keyward
  command: [worker]
  # The sandbox makes namespaces and mounts its own /proc.
  security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

x-store: &store
  DATABASE_URL: postgres://keyward:${POSTGRES_PASSWORD:?}@postgres/keyward?sslmode=disable
  KEYWARD_MASTER_KEY: ${KEYWARD_MASTER_KEY:?}

x-us: &us
  <<: *store
  KEYWARD_REGION: us-east-1
  US_VAULT_TOKEN: ${US_VAULT_TOKEN:?}

x-eu: &eu
  <<: *store
  KEYWARD_REGION: eu-west-1
  EU_VAULT_TOKEN: ${EU_VAULT_TOKEN:?}

x-vault: &vault
  image: hashicorp/vault:1.20
  command: [server, -dev]
  healthcheck:
    test: [CMD, vault, status, "-address=http://127.0.0.1:8200"]
    interval: 5s

services:
  postgres:
    image: postgres:15
    environment: { POSTGRES_USER: keyward, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [us, eu]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=keyward]
      interval: 5s

  temporal:
    image: temporalio/temporal:1.7.3
    command: [server, start-dev, --headless, --ip=0.0.0.0, --db-filename=/home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    networks: [us, eu]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s

  vault-us:
    <<: *vault
    environment: { SKIP_SETCAP: "1", VAULT_DEV_ROOT_TOKEN_ID: "${US_VAULT_TOKEN:?}" }
    networks: [us]

  server-us:
    <<: *server
    environment: { <<: *us, ADMIN_TOKEN: "${ADMIN_TOKEN:?}" }
    ports: ["127.0.0.1:8082:8082"]
    networks: [us]

  worker-us:
    <<: *worker
    environment: *us
    networks: [us]

  vault-eu:
    <<: *vault
    environment: { SKIP_SETCAP: "1", VAULT_DEV_ROOT_TOKEN_ID: "${EU_VAULT_TOKEN:?}" }
    networks: [eu]

  server-eu:
    <<: *server
    environment: { <<: *eu, ADMIN_TOKEN: "${ADMIN_TOKEN:?}" }
    ports: ["127.0.0.1:8083:8082"]
    networks: [eu]

  worker-eu:
    <<: *worker
    environment: *eu
    networks: [eu]

networks:
  us: {}
  eu: {}

volumes:
  postgres: {}
  temporal: {}
