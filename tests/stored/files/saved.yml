# Written by `mcproof --save`. Each test fails until its finding is fixed.
# The seed was 1729.
servers:
  birds:
    command: [python, server.py]
    skip_tools: [forecast]

tools:
  # "unhandled exception: ZeroDivisionError: division by zero"
  - name: "rate: no argument draws an unhandled exception"
    tool: rate
    args: {stars: 0}
    enforce: [tool.no-internal-error]
    expect:
      - {target: outcome, matcher: {one_of: [success, refused]}}
