# Each hook is a command, and takes the rest of its words from `args`, which a user's own replace.
# Either side of a comparison may be what changed, so each runs on every commit.
# --staged fails on a generated file that is right on disk, but would be left out of the commit.
- id: mcproof-docs
  name: the reference page is up to date
  entry: mcproof docs --check --staged
  args: [catalog.json, --output, docs/reference.md]
  language: python
  pass_filenames: false
  always_run: true
- id: mcproof-guarantees
  name: the page of guarantees is up to date
  entry: mcproof guarantees --check --staged
  args: [--output, docs/guarantees.md]
  language: python
  pass_filenames: false
  always_run: true
- id: mcproof-coverage
  name: the coverage record agrees with the suite
  entry: mcproof coverage --check --staged
  language: python
  pass_filenames: false
  always_run: true
- id: mcproof-audit-fixtures
  name: copied fixtures equal their source
  entry: mcproof audit fixtures --staged
  language: python
  pass_filenames: false
  always_run: true
- id: mcproof-audit-openapi
  name: tools and API operations match
  entry: mcproof audit openapi --staged
  args: [openapi.yaml, catalog.json]
  language: python
  pass_filenames: false
  always_run: true
- id: mcproof-audit-docs
  name: documents name real tools, and count them right
  entry: mcproof audit docs
  args: [README.md, catalog.json]
  language: python
  pass_filenames: false
  always_run: true
