apiVersion: noetl.io/v2
kind: Playbook
metadata: { name: post-items }
workload: { batch: none, first_id: 9007199254740993 }
workflow:
  - step: start
    tool: { kind: http, method: POST, url: "{{ env.LEDGER_URL }}/login", json: { key: "{{ keychain.ledger.key }}" } }
    set: { sum: 0 }
    next: post
  - step: post
    loop: { in: "{{ 5 }}", iterator: n }
    spec: { on_error: retry }
    tool:
      - name: send
        kind: http
        url: "{{ env.LEDGER_URL }}/{{ batch }}/{{ n }}"
        headers: { x-session: "{{ start.data.session }}" }
      - { name: add, kind: noop, result: "{{ first_id + send.data.n }}", set: { ctx.sum: "{{ sum + send.data.n }}" } }
    next: report
  - step: report
    tool:
      kind: noop
      result: { session: "{{ start.data.session }}", sum: "{{ sum }}", ids: "{{ post.results | map(attribute='add') | map('string') }}" }
