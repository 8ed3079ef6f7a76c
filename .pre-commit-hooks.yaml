- id: hlo-verify
  name: verify HLO
  description: Checks HLO text as XLA's verifier does, and for the faults that it misses.
  entry: hlo-inspect verify --format concise
  language: python
  files: \.hlo(\.gz)?$
  require_serial: true  # it spreads the files over the cores itself
