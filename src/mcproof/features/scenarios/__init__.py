"""The blocks that test a scenario's effects: redelivery, and isolation between identities."""
