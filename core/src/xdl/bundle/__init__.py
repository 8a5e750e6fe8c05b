"""The bundle: a compiled session in one file, which any host can open (docs/bundles.md).

archive (bytes) -> encoding (graphs and arrays) -> contents (what a session needs)
"""

from xdl.bundle.archive import is_bundle
from xdl.bundle.contents import (
    Bundle,
    Golden,
    Origin,
    StoredPartition,
    StoredPlan,
    read_bundle,
    write_bundle,
)

__all__ = [
    "Bundle",
    "Golden",
    "Origin",
    "StoredPartition",
    "StoredPlan",
    "is_bundle",
    "read_bundle",
    "write_bundle",
]
