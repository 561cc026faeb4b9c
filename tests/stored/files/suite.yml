stubs:
  api:
    routes:
      - {path: /today, json: {bird: wren}}

servers:
  birds:
    command: ["${python}", server.py]
    env: {BIRDS_API: "${stubs.api.url}", BIRDS_API_KEY: "${BIRDS_API_KEY}"}

tools:
  - name: owls are found
    tool: search
    args: {query: owl}
    expect:
      - {target: json.birds, matcher: {exact: [barn owl, snowy owl]}}

  - name: a search matches its snapshot
    tool: search
    args: {query: wren}
    expect:
      - {target: json, matcher: {snapshot: wren}}

  - name: the forecast is asked for with the key
    tool: forecast
    expect:
      - {target: json, matcher: {exact: {bird: wren, account: "${BIRDS_API_KEY}"}}}
      - {target: stubs.api.requests, matcher: {length: 1}}

  - name: a shout is in capitals
    tool: shout
    args: {text: hoot}
    expect:
      - {target: json.text, matcher: {exact: HOOT}}

scenarios:
  - name: a note can be read back
    steps:
      - tool: add_note
        args: {text: "seen in run ${run_id}"}
        capture: {id: json.id}
      - tool: get_note
        args: {id: "${id}"}
        expect:
          - {target: json.text, matcher: {exact: "seen in run ${run_id}"}}
