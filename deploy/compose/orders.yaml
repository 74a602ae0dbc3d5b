# Its author must be in Europe. Wherever it then starts, its step runs there, and only the signature comes back.
apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: orders, path: examples/orders }
workflow:
  - step: start
    tool:
      kind: python
      auth: eu_orders
      code: |
        import hmac
        result = {"signature": hmac.new(os.environ["AUTH_KEY"].encode(), b"order-1", "sha256").hexdigest()}
