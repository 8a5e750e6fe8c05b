"""Build a release wheel of every distribution in this tree.

    python scripts/build_wheels.py FOLDER [options of `pip wheel`]

Install them by file, so that pip looks up none of their names: pip install FOLDER/*.whl
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main(folder: str, *pip_options: str) -> int:
    plugins = sorted(path.parent for path in ROOT.glob("plugins/**/pyproject.toml"))
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder]
    command += [*pip_options, *map(str, (ROOT, ROOT / "core", *plugins))]
    return subprocess.call(command, env={**os.environ, "XDL_RELEASE": "1"})


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
