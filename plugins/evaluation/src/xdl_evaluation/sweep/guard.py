"""A script that runs its arguments, and ends them, and all that they start, when its input closes.

The system closes that pipe however the sweep or a worker dies, and this process is free to notice
even while the job is stuck in native code. It exits as a shell does: with 128 plus a signal.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    job = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)

    def end(*_: object) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(job.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        end()

    signal.signal(signal.SIGTERM, end)
    threading.Thread(target=watch, daemon=True).start()
    status = job.wait()
    end()
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
