# Alerts for keyward. Scrape /metrics as the job `keyward`, with the token of a client that has the role `metrics`.
groups:
  - name: keyward
    rules:
      - alert: KeywardAuditFailing
        expr: increase(keyward_audit_failures_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, and so releases no secret"
          description: Check that the store exists, has free space and is not locked.

      - alert: KeywardDown
        expr: up{job="keyward"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: KeywardResidencyDenial
        expr: increase(keyward_resolves_total{outcome="denied"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a secret outside its allowed regions"
          description: "`keyward audit report --since 1h` shows who asked for what, and from where."

      - alert: KeywardAdvisoryViolation
        expr: increase(keyward_resolves_total{outcome="advisory"}[1h]) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} released a secret outside its allowed regions"
          description: The policy is advisory. Under `strict`, these reads would be refused.

      - alert: KeywardManyForbidden
        expr: increase(keyward_resolves_total{outcome="forbidden"}[10m]) > 20
        labels: { severity: warning }
        annotations:
          summary: Clients of {{ $labels.instance }} keep asking for secrets that they are not granted

      - alert: KeywardProviderUnavailable
        expr: sum by (instance, provider) (rate(keyward_resolve_errors_total{code="provider_unavailable"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the provider {{ $labels.provider }}"

      - alert: KeywardSheddingLoad
        expr: sum by (instance) (rate(keyward_http_request_duration_seconds_count{status="503"}[5m])) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is turning requests away"

      - alert: KeywardReloadRefused
        expr: keyward_config_last_reload_successful == 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and still runs on the old one"
          description: "`keyward doctor` shows why."
