# Replays fixtures of the Multi-Agent Coordination Protocol through the projections of its Python SDK.
#
#   pip install macp-sdk-python
#   mcproof run examples/macp
#   mcproof run examples/macp --var fixtures=/path/to/schemas/conformance
variables:
  fixtures: fixtures

transcripts:
  - name: MACP
    fixtures: ${fixtures}
    adapter: adapter.py
    # A projection only follows what the runtime has accepted. Refusing is the runtime's job.
    # The `multi_round` mode has no projection, so only its transcript and commitment are checked.
    accepted_only: true
    redeliver: true
    expect:
      state.anomalies: {length: 0}
      state.anomaly_warnings: {length: 0}
      state.transcript_is_complete: true
      state.macp_version: "${file(contract.json).protocol.macp_version}"
