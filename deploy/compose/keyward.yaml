# Every server and worker has this one file. KEYWARD_REGION says where it is, and it has only that region's Vault token.
listen: 0.0.0.0:8082
behind_proxy: true # Compose publishes the port on the host's loopback address only.

store: { postgres: { env: DATABASE_URL } }
master_key: { env: KEYWARD_MASTER_KEY }

engine:
  sandbox: required
  temporal: { address: "temporal:7233" }

providers:
  vault:
    allow_http: true
    regions:
      us-east-1: { address: "http://vault-us:8200", token: { env: US_VAULT_TOKEN } }
      eu-west-1: { address: "http://vault-eu:8200", token: { env: EU_VAULT_TOKEN } }

keychain:
  - name: eu_orders
    provider: vault
    map:
      key: secret/eu/orders#key

rules:
  - match: vault:secret/eu/**
    region: eu-west-1
    residency: strict
    no_broker_fallback: true

clients:
  - name: admin
    token: { env: ADMIN_TOKEN }
    roles: [admin]
    region: eu-west-1 # A playbook's author could print the secrets that it uses, so they must be in an allowed region.
    allow: ["**"]
