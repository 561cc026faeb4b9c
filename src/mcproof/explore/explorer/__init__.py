"""The explorer: finds, for each tool, the calls that lead to a success.

What it learns is a `Recipe`: a `PlannedCall` with the calls that must come first, and never a live id. So a recipe
outlives a restart, and serves the state checks, fuzzing, the upstream checks, `load` and `init` alike. Start at
`technique`. `graph` holds what is known, `finder` orders the work, `search` learns from one tool's refusals, and
`calls` sends what is planned.
"""
