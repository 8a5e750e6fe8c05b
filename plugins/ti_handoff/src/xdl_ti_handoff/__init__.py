"""The way to TI's own compiler and runtime (docs/handoff.md)."""
