servers:
  birds: {command: ["${python}", server.py]}

tools:
  - name: search survives fuzzing
    tool: search
    args: {query: owl}
    fuzz: {cases: 12}
    expect:
      - {target: fuzz.cases_run, matcher: {exact: 12}}

  - name: rate survives fuzzing
    tool: rate
    args: {stars: 4}
    fuzz: {cases: 12}

  - name: bad searches are rejected
    tool: search
    args: {query: owl}
    negative_path: {checks: [unknown_tool, missing_required, wrong_type, extra_field]}

  - name: related searches agree
    tool: search
    args: {query: owl, limit: 2}
    metamorphic:
      relations: [idempotent, case_insensitive, whitespace_insensitive, {monotone: {arg: limit}}]

  - name: three blocks share a test
    tool: search
    args: {query: wren}
    metamorphic: {relations: [case_insensitive]}
    fuzz: {cases: 6}
    negative_path: {checks: [missing_required, wrong_type]}

scenarios:
  - name: a note that arrives twice is kept once
    steps:
      - tool: add_note
        args: {text: twice}
        redeliver: {observe: {tool: count_notes}, settle: 60ms}
