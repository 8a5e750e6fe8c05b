"""Rules of operators that TIDL takes only inside a pattern. A pattern's nodes are not asked."""

from __future__ import annotations

from xdl_tidl.rules.rule import Rule


def _only_inside(name: str, pattern: str, fix: str) -> Rule:
    observed = f"it is no part of {pattern} that offloads whole"
    return Rule(name, f"only as a part of {pattern}", fix, lambda node, site: observed)


lone_erf = _only_inside("lone-erf", "a GELU", "Complete the GELU, or leave this on the CPU.")
lone_mean = _only_inside(
    "lone-mean", "a LayerNorm", "Use GlobalAveragePool or a MatMul, or SDK 11.2."
)
lone_transpose = _only_inside(
    "lone-transpose", "a channel shuffle", "Move it to an end of the model, or use a newer SDK."
)
