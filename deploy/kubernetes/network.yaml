# How the other regions reach this one's broker. Put their outgoing addresses in place of 192.0.2.0/24, here and below.
apiVersion: v1
kind: Service
metadata: { name: broker, namespace: keyward }
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  # Keeps the caller's address, for the policy below and the audit record.
  externalTrafficPolicy: Local
  selector: { app.kubernetes.io/name: keyward, app.kubernetes.io/component: resolver }
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: resolver, namespace: keyward }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: resolver }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { keyward/client: "true" }
        - ipBlock: { cidr: 192.0.2.0/24 }
      ports: [{ port: https }]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # Everything but link-local addresses, where clouds have their metadata service.
    - to:
        - ipBlock: { cidr: 0.0.0.0/0, except: [169.254.0.0/16] }
        # Some network plug-ins match no pod by its address.
        - namespaceSelector: {}
      # Brokers and cloud providers, the Kubernetes API, and Vault.
      ports: [{ port: 443 }, { port: 6443 }, { port: 8200 }]
