apiVersion: noetl.io/v2
kind: Playbook
metadata:
  name: nightly-orders
  path: reports/orders
  description: Loads a day's orders of every tenant into PostgreSQL, and reports their revenue.

workload:
  shop: http://127.0.0.1:8091
  tenants: [acme, globex, initech]
  # A schedule gives `scheduled_at`, so a backfill loads its own day and not yesterday.
  day: "{{ scheduled_at | default(now()) | date_add(days=-1) | strftime('%Y-%m-%d') }}"

outputs:
  - revenue-*.csv

workflow:
  - step: start
    tool:
      kind: postgres
      auth: warehouse
      command: |
        CREATE TABLE IF NOT EXISTS orders (
          tenant text, id bigint, day date NOT NULL, product text NOT NULL, total numeric(12, 2) NOT NULL,
          PRIMARY KEY (tenant, id)
        )
    next: load

  - step: load
    loop: { in: "{{ tenants }}", iterator: tenant, spec: { mode: parallel, max_in_flight: 8 } }
    tool:
      - name: fetch
        kind: http
        url: "{{ shop }}/tenants/{{ tenant }}/orders"
        auth: shop_token
        params: { day: "{{ day }}", page: "{{ iter.page | default(1) }}" }
        eval:
          - { expr: "output.error.retryable", do: retry, attempts: 4, backoff: exponential, delay: 0.1 }

      # A call that a crash interrupts runs again, so the insert must be safe to repeat.
      - name: save
        kind: postgres
        auth: warehouse
        command: |
          INSERT INTO orders
          SELECT $1, id, $2, product, replace(total, ',', '')::numeric
          FROM jsonb_to_recordset($3) AS page (id bigint, product text, total text)
          ON CONFLICT (tenant, id) DO UPDATE SET product = excluded.product, total = excluded.total
        params: ["{{ tenant }}", "{{ day }}", "{{ fetch.data.orders }}"]

      - name: turn
        kind: noop
        eval:
          - { expr: "fetch.data.next_page", do: jump, target: fetch, set_vars: { page: "{{ fetch.data.next_page }}" } }
    next: totals

  - step: totals
    tool:
      kind: postgres
      auth: warehouse
      query: |
        SELECT tenant, product, count(*) AS orders, sum(total)::text AS revenue
        FROM orders WHERE day = $1 GROUP BY tenant, product
      params: ["{{ day }}"]
    next: report

  - step: report
    tool:
      - name: stage
        kind: duckdb
        command: |
          CREATE OR REPLACE TABLE totals AS SELECT unnest(
            from_json($1, '[{"tenant": "TEXT", "product": "TEXT", "orders": "BIGINT", "revenue": "DECIMAL(14, 2)"}]'),
            recursive := true
          )
        params: ["{{ totals.rows }}"]

      - name: write
        kind: duckdb
        command: |
          COPY (
            SELECT *, round(100 * revenue / sum(revenue) OVER (PARTITION BY tenant), 1) AS percent_of_tenant
            FROM totals ORDER BY tenant, revenue DESC
          ) TO 'revenue-{{ day | strftime("%Y-%m-%d") }}.csv'
