"""A plugin that logs each job, and makes it misbehave as its model's name says."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path


def xdl_devices():
    return []


def _hang():
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
    Path("hung.partial").write_text(f"{os.getpid()} {child.pid}")
    Path("hung.partial").rename("hung")
    ctypes.PyDLL(None).sleep(600)  # As stuck native code does, this keeps the GIL.


if sys.argv[1:2] in (["check"], ["eval"]):
    name = Path(sys.argv[2]).stem
    with Path("started").open("a") as log:
        print(name, file=log)
    if name == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    if name == "hang" and not Path("hung").exists():
        _hang()
