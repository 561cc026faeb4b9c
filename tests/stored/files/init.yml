# Run it with `mcproof run`. `mcproof schema` prints a JSON Schema for your editor.
servers:
  birds:
    command: [python, server.py]
    skip_tools: [forecast]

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
  # With no `expect`, a test asserts that the call succeeded. Put in real arguments.
  - name: search works
    tool: search
    args: {query: mcproof-f1a6c13a5a}
    expect:
      - {target: result.isError, matcher: {exact: false}}
      - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot.
  - name: rate works
    tool: rate
    args: {stars: 1}
    expect:
      - {target: result.isError, matcher: {exact: false}}
      - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot.
  - name: shout works
    tool: shout
    args: {text: mcproof-6d2ddc2ce4}
    expect:
      - {target: result.isError, matcher: {exact: false}}
      - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot.
  - name: get_note works
    tool: get_note
    args: {id: mcproof-79b824e2de}
    expect:
      - {target: result.isError, matcher: {exact: false}}
      - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot.
  - name: count_notes works
    tool: count_notes
    expect:
      - {target: result.isError, matcher: {exact: false}}
      - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot.
  # To finish by hand (not called: left out by --tools or --skip-tools):
  # - name: forecast works
  #   tool: forecast
  # To finish by hand (not called: not marked read-only):
  # - name: add_note works
  #   tool: add_note
  #   args: {text: mcproof-cf8bd40731}
