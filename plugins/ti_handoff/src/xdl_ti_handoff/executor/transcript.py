"""What TI's software prints. It reports many failures only there, and then carries on."""

from __future__ import annotations

import re
from collections.abc import Iterable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FALLBACK = re.compile(
    r"(?i:will run on ARM without)|Offloaded Nodes - 0\b|\b0 nodes delegated|Falling back to \["
)
# "VX_ZONE_ERROR:Enabled" and "0 ERRORS" are in the log of every good run.
_ERROR = re.compile(
    r"VX_ZONE_ERROR: *\[|TIDL_RT_OVX: ERROR|^\W*(?:ERROR|FATAL)\b|\] +(?:ERROR|FATAL)\b"
    r"|\b[1-9]\d* ERRORS\b|TIDL_E_[A-Z]|cannot open shared object file"
    r"|Segmentation fault|\(core dumped\)"
)
_COUNTS = re.compile(
    r"Offloaded Nodes - (\d+), Total Nodes - (\d+)|(\d+) nodes delegated out of (\d+) nodes"
)
_VERSIONS = {"tools": "TIDL Tools Version", "firmware": "C7x Firmware Version"}
_LONGEST = 300


def lines_of(printed: bytes) -> list[str]:
    text = _COLOUR.sub("", printed.decode(errors="replace"))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def complaint(lines: list[str]) -> str | None:
    """Describe the first line that means a failure."""
    for line in lines:
        if _FALLBACK.search(line):
            return f'fell back to Arm for the whole model ("{shortened(line)}")'
        if _ERROR.search(line):
            return f'reported an error ("{shortened(line)}")'
    return None


def versions(lines: list[str]) -> dict[str, str]:
    """Read the table of versions with which the newer compilers begin."""
    text = "\n".join(lines)
    found = {key: re.search(rf"{title} \| (\d\S*)", text) for key, title in _VERSIONS.items()}
    return {key: match[1] for key, match in found.items() if match}


def node_counts(lines: Iterable[str]) -> list[int]:
    """Return how many nodes the compiler said that it took and that it saw, or nothing."""
    found = _COUNTS.findall("\n".join(lines))
    return [int(number) for number in found[0] if number] if found else []


def shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST]}..."
