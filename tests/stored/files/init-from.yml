# Made from a recording. Each test expects what came back then: loosen what may rightly change.
servers:
  birds:
    command: [python, server.py]

requests:
  - name: the tools are all there
    method: tools/list
    expect:
      - target: result.tools[*].name
        matcher:
          subset:
            - search
            - rate
            - shout
            - forecast
            - add_note
            - get_note
            - count_notes

tools:
  - name: search answers for owl
    tool: search
    args: {query: owl}
    expect:
      - {target: outcome, matcher: {exact: success}}
      - {target: json, matcher: {subset: {birds: [barn owl, snowy owl]}}}
  - name: rate answers
    tool: rate
    args: {stars: 2}
    expect:
      - {target: outcome, matcher: {exact: success}}
      - {target: json, matcher: {subset: {share: 0.5}}}
