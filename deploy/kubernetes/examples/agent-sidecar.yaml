# An application that reads /run/secrets/app/db.env. The value is in no Kubernetes Secret and on no disk.
# It needs the CA of keyward's certificate: kubectl -n orders create configmap keyward-ca --from-file=ca.crt
apiVersion: v1
kind: ConfigMap
metadata: { name: templates, namespace: orders }
data:
  db.env.j2: |
    PGUSER={{ keychain.orders_db.user }}
    PGPASSWORD={{ keychain.orders_db.password }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: orders, namespace: orders }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: orders }
  template:
    metadata:
      labels: { app.kubernetes.io/name: orders }
    spec:
      serviceAccountName: orders
      # Only their owner can read the files, so both containers run as one user.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # A sidecar. The application starts once the probe has found the file.
        # To send it a signal on change, set `shareProcessNamespace` and add --pid-file.
        - name: keyward-agent
          image: keyward:0.1.0
          restartPolicy: Always
          args: [agent, --template, "/etc/templates/db.env.j2:/run/secrets/app/db.env"]
          env:
            - { name: KEYWARD_URL, value: "https://keyward.keyward.svc" }
            - { name: KEYWARD_TOKEN_FILE, value: /run/keyward/token }
            - { name: KEYWARD_CA, value: /run/keyward/ca.crt }
          startupProbe:
            exec: { command: [test, -s, /run/secrets/app/db.env] }
            periodSeconds: 1
            failureThreshold: 300
          resources:
            requests: { cpu: 10m, memory: 96Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: templates, mountPath: /etc/templates, readOnly: true }
            - { name: keyward, mountPath: /run/keyward, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/app }
      containers:
        - name: app
          image: registry.example.com/orders:1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /run/secrets/app, readOnly: true }
      volumes:
        - { name: templates, configMap: { name: templates } }
        - { name: secrets, emptyDir: { medium: Memory, sizeLimit: 8Mi } }
        - name: keyward
          projected:
            sources:
              - serviceAccountToken: { audience: keyward, path: token }
              - configMap: { name: keyward-ca }
