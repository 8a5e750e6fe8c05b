"""Times `xdl --help` and `xdl plugins` as whole processes.

    python benchmarks/startup.py [--runs 20]

Python alone and NumPy's import are timed beside them, as the floor. The commands take turns, and
the figures are wall-clock time with bytecode cached, as it is after `pip install`.
The exit status is 1 if a median of xdl's is 0.4 s or more.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping, Sequence

TARGET_SECONDS = 0.4


def seconds(command: Sequence[str], variables: Mapping[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(commands: Mapping[str, Sequence[str]], runs: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {label: [] for label in commands}
    with tempfile.TemporaryDirectory() as bytecode:
        # An editable install has no bytecode of its own, and may be told to write none.
        variables = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        for command in commands.values():
            seconds(command, variables)
        for _ in range(runs):
            for label, command in commands.items():
                times[label].append(seconds(command, variables))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20, help="of each command")
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs must be at least 1")
    xdl = shutil.which("xdl", path=sysconfig.get_path("scripts"))
    if xdl is None:
        parser.error(f"xdl is not installed for {sys.executable}")
    floors = {
        "python": [sys.executable, "-c", "pass"],
        "import numpy": [sys.executable, "-c", "import numpy"],
    }
    ours = {"xdl --help": [xdl, "--help"], "xdl plugins": [xdl, "plugins"]}
    times = measure(floors | ours, runs)
    print(f"{'Measured, in s':<16}{'median':>8}{'least':>8}{'most':>8}")
    for label, each in times.items():
        print(f"{label:<16}{statistics.median(each):8.3f}{min(each):8.3f}{max(each):8.3f}")
    slow = [label for label in ours if statistics.median(times[label]) >= TARGET_SECONDS]
    for label in slow:
        print(f"'{label}' misses the target of {TARGET_SECONDS} s.")
    return 1 if slow else 0


if __name__ == "__main__":
    sys.exit(main())
