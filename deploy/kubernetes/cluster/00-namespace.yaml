apiVersion: v1
kind: Namespace
metadata:
  name: keyward
  labels:
    # For the workers' sandbox. The servers would pass `restricted`.
    pod-security.kubernetes.io/enforce: privileged
