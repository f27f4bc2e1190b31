# Refreshes the vendored exchange rates, and tells the service which version is in use.
credentials: [rates]
scope:
  allow:
    - http: GET https://rates.example.com/v1/**
  ask:
    - http: POST https://rates.example.com/v1/pins
  deny:
    - change: test_*.py
  otherwise: deny
steps:
  - name: refresh
    run: |
      echo "The token in here is $SLUICE_CREDENTIAL_RATES"
      curl -fsS -o data/rates.json https://rates.example.com/v1/rates
      python3 tools/generate.py
  - name: test
    run: python3 -m unittest
    scope: {otherwise: deny} # the tests get no network
  - name: pin
    run: |
      version=$(python3 -c 'import rates; print(rates.VERSION)')
      curl -fsS --max-time 10 --json "{\"app\": \"shop\", \"version\": \"$version\"}" https://rates.example.com/v1/pins
limits: {cpus: 1, memory: 512MiB, disk: 256MiB, time: 5m}
publish: {title: Refresh the exchange rates}
