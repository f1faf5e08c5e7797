"""Lamina beside its peers. docs/performance.md has the rules and the commands."""
