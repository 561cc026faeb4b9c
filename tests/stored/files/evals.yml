servers:
  birds: {command: ["${python}", server.py]}

evals:
  - name: shouts are right often enough
    tool: shout
    corpus: cases.yml
    record: evaluation-record.json
    expect:
      - {target: eval.success_rate, matcher: {range: {min: 0.5}}}
