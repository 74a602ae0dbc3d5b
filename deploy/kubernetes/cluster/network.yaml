# A playbook's code shares its worker's network, so this is what bounds it. Narrow the addresses to your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: outbound, namespace: keyward }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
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
      # HTTPS, PostgreSQL, the Kubernetes API, Temporal and Vault.
      ports: [{ port: 443 }, { port: 5432 }, { port: 6443 }, { port: 7233 }, { port: 8200 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: clients, namespace: keyward }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: server }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { keyward/client: "true" }
      ports: [{ port: https }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: outbound, namespace: keyward-jobs }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # HTTPS to public addresses. Add what your Jobs need.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{ port: 443 }]
