"""Answers a server's HTTP requests in the place of the APIs behind it.

`stub` serves routes and faults, for suites too. `stand_in` makes a stub answer for any host and ties each request to
a call. Its replies come from `openapi` where the API is described, and otherwise from `shapes`.
`validation` checks requests against that description.
"""
