apiVersion: v1
kind: ServiceAccount
metadata: { name: keyward-worker, namespace: keyward }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: keyward }
spec:
  replicas: 2
  # A worker has no port to probe. It exits when it cannot start, which stops a rollout.
  minReadySeconds: 30
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: worker }
    spec:
      serviceAccountName: keyward-worker
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      # The sandbox makes namespaces and mounts its own /proc. That takes these three settings and `procMount`.
      hostUsers: false
      securityContext:
        seccompProfile: { type: Unconfined }
        appArmorProfile: { type: Unconfined }
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
      containers:
        - name: keyward
          image: keyward:0.1.0
          args: [worker]
          envFrom:
            - configMapRef: { name: region }
            - secretRef: { name: logins }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            procMount: Unmasked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/keyward, readOnly: true }
            - { name: data, mountPath: /var/lib/keyward }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: config } }
        - { name: data, emptyDir: { sizeLimit: 10Gi } }
        - { name: tmp, emptyDir: {} }
