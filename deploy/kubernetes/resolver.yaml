# One resolver with its own SQLite store, so that nothing of this region's is kept in another.
apiVersion: v1
kind: ServiceAccount
metadata: { name: keyward, namespace: keyward }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: resolver, namespace: keyward }
spec:
  replicas: 1
  serviceName: keyward
  selector:
    matchLabels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: resolver }
  template:
    metadata:
      labels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: resolver }
    spec:
      serviceAccountName: keyward
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the store's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: keyward
          image: keyward:0.1.0
          args: [serve]
          ports:
            - { name: https, containerPort: 8082 }
          envFrom:
            - secretRef: { name: logins }
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/keyward, readOnly: true }
            - { name: tls, mountPath: /run/keyward-tls, readOnly: true }
            - { name: data, mountPath: /var/lib/keyward }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: resolver } }
        - { name: tls, secret: { secretName: tls } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata: { name: keyward, namespace: keyward }
spec:
  selector: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: resolver }
  ports:
    - { name: https, port: 443, targetPort: https }
