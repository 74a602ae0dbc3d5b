region: eu-west-1
listen: 127.0.0.1:8090

keychain:
  - name: shop_app
    values: { client_id: nightly-etl, client_secret: { env: SHOP_SECRET } }
    public: [client_id]

  - name: shop_token
    kind: oauth2
    endpoint: http://127.0.0.1:8091/oauth/token
    data:
      grant_type: client_credentials
      client_id: "{{ keychain.shop_app.client_id }}"
      client_secret: "{{ keychain.shop_app.client_secret }}"
    destinations: ["http://127.0.0.1:8091"]

  - name: warehouse
    type: postgres
    values: { connection_string: { env: WAREHOUSE_URL } }

clients:
  - name: etl
    token: { env: ETL_TOKEN }
    roles: [execute]
    team: data
    allow: [shop_token, warehouse]

schedules:
  - { name: nightly, playbook: reports/orders, cron: "0 2 * * *", timezone: UTC, client: etl }

engine:
  retention: 90d
