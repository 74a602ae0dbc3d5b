# The same in every region, so that every server and worker judges by the same rules.
apiVersion: v1
kind: ConfigMap
metadata: { name: config, namespace: keyward }
data:
  keyward.yaml: |
    listen: 0.0.0.0:8082
    tls: { cert: /run/keyward-tls/tls.crt, key: /run/keyward-tls/tls.key }

    # Reached over verified TLS. For a private authority, add `db-ca.pem` to this ConfigMap, and
    # `?sslrootcert=/etc/keyward/db-ca.pem` to the URL.
    store: { postgres: { env: DATABASE_URL } }
    master_key: { env: KEYWARD_MASTER_KEY }

    engine:
      sandbox: required
      shutdown_grace: 45s
      temporal: { address: "temporal.example.com:7233", namespace: keyward, api_key: { env: TEMPORAL_API_KEY } }

    jobs:
      namespaces: { keyward-jobs: {} }

    providers:
      vault:
        kubernetes: { role: keyward }
        regions:
          us-east-1: { address: "https://vault.us.example.com:8200" }
          eu-west-1: { address: "https://vault.eu.example.com:8200" }

    rules:
      - match: vault:secret/eu/**
        region: eu-west-1
        residency: strict
        no_broker_fallback: true

    clients:
      - { name: admin, token: { env: ADMIN_TOKEN }, roles: [admin], allow: ["**"] }
      - { name: prometheus, token: { env: PROMETHEUS_TOKEN }, roles: [metrics] }
