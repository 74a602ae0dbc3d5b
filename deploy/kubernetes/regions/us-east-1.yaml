apiVersion: v1
kind: ConfigMap
metadata: { name: resolver, namespace: keyward }
data:
  keyward.yaml: |
    region: us-east-1
    listen: 0.0.0.0:8082
    tls: { cert: /run/keyward-tls/tls.crt, key: /run/keyward-tls/tls.key }
    master_key: { env: KEYWARD_MASTER_KEY }

    providers:
      vault:
        kubernetes: { role: keyward }
        regions:
          us-east-1: { address: "https://vault.us.example.com:8200" }

    keychain:
      - { name: orders_db, provider: vault, ref: "secret/us/apps/{{ namespace }}/db" }
      # The other region's. Its broker seals it to the pod that asks.
      - { name: eu_partner_api, provider: vault, ref: "secret/eu/shared/partner#token" }

    # The same in every region. What is under apps/ never leaves its own.
    rules:
      - { match: "vault:secret/eu/**", region: eu-west-1, residency: strict }
      - { match: "vault:secret/us/**", region: us-east-1, residency: strict }
      - { match: "vault:secret/*/apps/**", no_broker_fallback: true }

    brokers:
      eu-west-1: { url: "https://keyward.eu.example.com", token: { env: BROKER_TOKEN } }

    # None may run playbooks, since this pod cannot make a sandbox.
    clients:
      - name: pods
        oidc:
          issuer: https://kubernetes.default.svc.cluster.local
          audience: keyward
          subject: "system:serviceaccount:*"
          ca: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
          token: { file: /var/run/secrets/kubernetes.io/serviceaccount/token }
        region: us-east-1
        allow: [orders_db, eu_partner_api]
        workload: { namespace: '{{ claims["kubernetes.io"].namespace }}' }
      - { name: eu-keyward, token: { env: PEER_TOKEN }, roles: [peer], region: eu-west-1, allow: ["vault:secret/us/shared/**"] }
      - { name: auditor, token: { env: AUDITOR_TOKEN }, roles: [audit] }
      - { name: prometheus, token: { env: PROMETHEUS_TOKEN }, roles: [metrics] }
