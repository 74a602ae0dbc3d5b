region: eu-west-1
data: data
master_key: { env: MASTER_KEY }
engine: { env: [LEDGER_URL], shutdown_grace: 100ms, network: { allow: [127.0.0.1] } }
clients:
  - { name: etl, token: { env: ETL_TOKEN }, roles: [resolve, execute], region: eu-west-1, allow: [ledger] }
