"""Which nodes TIDL takes, predicted from TI's documented rules."""

from xdl_tidl.rules.catalog import release_for, scale_type
from xdl_tidl.rules.verdicts import judge, veto

__all__ = ["judge", "release_for", "scale_type", "veto"]
