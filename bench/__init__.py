"""Lamina beside its peers. docs/benchmark.md has the rules and the commands."""
