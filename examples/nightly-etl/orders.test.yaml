# keyward test orders.test.yaml
playbook: orders.yaml

payload: { tenants: [acme], scheduled_at: "2026-03-02T01:00:00Z" }
fixtures:
  entries:
    shop_token: { access_token: test-token }

http:
  - url: http://127.0.0.1:8091/tenants/acme/orders?page=1
    json: { orders: [{ id: 1, product: anvil, total: "1,250.00" }], next_page: 2 }
  - url: http://127.0.0.1:8091/tenants/acme/orders?page=2
    json: { orders: [{ id: 2, product: rope, total: "19.90" }], next_page: null }

# PostgreSQL is stubbed. DuckDB needs no server, so it runs.
stubs:
  start: {}
  load.save: { result: { affected_rows: 1 } }
  totals:
    result:
      rows:
        - { tenant: acme, product: rope, orders: 1, revenue: "250.00" }
        - { tenant: acme, product: anvil, orders: 3, revenue: "750.00" }

cases:
  - name: loads every page of the day before, and writes the report
    expect:
      requests:
        - { query: { day: "2026-03-01", page: 1 }, headers: { authorization: Bearer test-token } }
        - { query: { day: "2026-03-01", page: 2 } }
      calls:
        load.save:
          - params: [acme, "2026-03-01", [{ id: 1, total: "1,250.00" }]]
          - params: [acme, "2026-03-01", [{ id: 2 }]]
      outputs:
        revenue-2026-03-01.csv: |
          tenant,product,orders,revenue,percent_of_tenant
          acme,anvil,3,750.00,75.0
          acme,rope,1,250.00,25.0

  - name: tries again when the shop is busy
    http:
      - { url: "http://127.0.0.1:8091/tenants/acme/orders?page=2", status: 503, times: 1 }
    stubs: { report: {} }
    expect:
      requests: [{ query: { page: 1 } }, { query: { page: 2 } }, { query: { page: 2 } }]
      steps:
        load: { data: { stats: { success: 1, failed: 0 } } }

  - name: loads the other tenants but writes no report when one is refused
    payload: { tenants: [acme, globex] }
    http:
      - { url: "http://127.0.0.1:8091/tenants/globex/orders", status: 403 }
    expect:
      error: { step: load, code: HTTP_403 }
      calls:
        load.save: [{ input: { tenant: acme } }, { input: { tenant: acme } }]
      steps:
        report: { status: skipped }
