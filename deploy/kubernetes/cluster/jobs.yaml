# Where the `container` and `script` tools run. Whoever may create a Job can mount any Secret of its namespace,
# so this one holds nothing else.
apiVersion: v1
kind: Namespace
metadata:
  name: keyward-jobs
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: run-jobs, namespace: keyward-jobs }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, get, patch, delete] }
  - { apiGroups: [""], resources: [secrets], verbs: [create, get, delete] }
  - { apiGroups: [""], resources: [pods, events], verbs: [list] }
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: run-jobs, namespace: keyward-jobs }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-jobs }
subjects:
  - { kind: ServiceAccount, name: keyward-worker, namespace: keyward }
