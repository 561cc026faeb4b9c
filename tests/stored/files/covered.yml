servers:
  birds: {command: ["${python}", server.py]}

tools:
  - name: one owl is found
    tool: search
    args: {query: owl, limit: 1}
    expect:
      - {target: json.birds, matcher: {exact: [barn owl]}}

  - name: four stars are a quarter
    tool: rate
    args: {stars: 4}
    expect:
      - {target: json.share, matcher: {exact: 0.25}}
