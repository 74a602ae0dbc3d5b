apiVersion: v1
kind: Namespace
metadata:
  name: orders
  labels:
    keyward/client: "true"
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: orders, namespace: orders }
