"""Conformance suites for backends and operators, which pytest collects (docs/plugins.md)."""

from xdl.ir import Builder
from xdl.testing.backends import BackendConformance
from xdl.testing.operators import OperatorConformance

__all__ = ["BackendConformance", "Builder", "OperatorConformance"]
