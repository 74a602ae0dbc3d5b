apiVersion: v1
kind: ConfigMap
metadata: { name: region, namespace: keyward }
data:
  KEYWARD_REGION: us-east-1
