apiVersion: v1
kind: ServiceAccount
metadata: { name: keyward-server, namespace: keyward }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: server, namespace: keyward }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: server }
    spec:
      serviceAccountName: keyward-server
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/component: server }
      containers:
        - name: keyward
          image: keyward:0.1.0
          args: [serve]
          ports:
            - { name: https, containerPort: 8082 }
          envFrom:
            - configMapRef: { name: region }
            - secretRef: { name: logins }
            - secretRef: { name: client-tokens }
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
          lifecycle:
            # Lets the Service stop sending requests first.
            preStop:
              sleep: { seconds: 5 }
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
        - { name: config, configMap: { name: config } }
        - { name: tls, secret: { secretName: tls } }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: keyward, namespace: keyward }
spec:
  selector: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: server }
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: server, namespace: keyward }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: server }
