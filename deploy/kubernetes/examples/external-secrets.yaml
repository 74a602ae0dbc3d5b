# The External Secrets Operator reads keyward as if it were Vault, and copies an entry into a Kubernetes Secret.
# Label the operator's own namespace keyward/client=true. Its replies are not sealed, so it gets no brokered secret.
apiVersion: external-secrets.io/v1
kind: SecretStore
metadata: { name: keyward, namespace: orders }
spec:
  provider:
    vault:
      server: https://keyward.keyward.svc
      path: keychain
      version: v2
      caProvider: { type: ConfigMap, name: keyward-ca, key: ca.crt }
      auth:
        kubernetes:
          mountPath: kubernetes
          role: pods
          serviceAccountRef: { name: orders, audiences: [keyward] }
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: { name: orders-db, namespace: orders }
spec:
  refreshInterval: 5m
  secretStoreRef: { kind: SecretStore, name: keyward }
  target: { name: orders-db }
  dataFrom:
    - extract: { key: orders_db }
