apiVersion: v1
kind: Namespace
metadata:
  name: keyward
  labels:
    pod-security.kubernetes.io/enforce: restricted
