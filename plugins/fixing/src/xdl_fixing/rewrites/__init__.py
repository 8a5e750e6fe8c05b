"""The table of rewrites. Each family's module holds its own part, in order of preference."""

from __future__ import annotations

from xdl_fixing.rewrites import (
    arithmetic,
    axes,
    convolutions,
    pools,
    products,
    reductions,
    resizing,
    shapes,
    slices,
)
from xdl_fixing.rewrites.recipe import Recipe

_FAMILIES = (shapes, products, convolutions, pools, resizing, axes, slices, reductions, arithmetic)

RECIPES: dict[str, Recipe] = {each.name: each for family in _FAMILIES for each in family.RECIPES}
