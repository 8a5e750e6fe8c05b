"""Runs jobs on this machine, each in a process of its own. A cluster's workers do the same."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from xdl_evaluation.sweep.jobs import Job
from xdl_evaluation.sweep.rows import Row, failure, figures_of

_GUARD = (sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")))
# With -P, no file of the sweep's folder can be imported in place of a library.
_XDL = (sys.executable, "-P", "-c", "import sys, xdl.cli; sys.exit(xdl.cli.main())")
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SIGNALS = {128 + each: each.name for each in signal.Signals}
_POLL_SECONDS = 0.1
_TAIL_BYTES = 4096

Results = Generator[tuple[str, Row], None, None]
"""Each job's key and result, as it ends. Closing this ends the jobs that remain."""


def run_locally(jobs: Mapping[str, Job], processes: int) -> Results:
    stop = threading.Event()
    pool = ThreadPoolExecutor(processes)
    try:
        keys = {pool.submit(run_job, job, stop.is_set): key for key, job in jobs.items()}
        for future in as_completed(keys):
            yield keys[future], future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def run_job(job: Job, is_unwanted: Callable[[], bool]) -> Row:
    """Return a job's figures, or why there are none."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        deadline = time.monotonic() + job.timeout
        # Leaving this block closes the guard's input, and waits until it has ended the job.
        with subprocess.Popen(
            [*_GUARD, *_XDL, *job.arguments, "--json"],
            cwd=job.folder,
            env=_ONE_THREAD | dict(os.environ),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        ) as guard:
            while guard.returncode is None:
                if is_unwanted():
                    return failure("pending", "The sweep was interrupted.")
                if time.monotonic() > deadline:
                    reason = f"Still running after {job.timeout:g} s. Raise 'timeout'."
                    return failure("timeout", reason) | {"timeout": job.timeout}
                with contextlib.suppress(subprocess.TimeoutExpired):
                    guard.wait(_POLL_SECONDS)
        output.seek(0)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
        printed, said = (file.read().decode(errors="replace") for file in (output, errors))
    return _result(guard.returncode, printed, said.strip().splitlines())


def _result(status: int, printed: str, said: list[str]) -> Row:
    if status == 0:
        # Native code may print around the document, whose braces alone start their lines.
        start = printed.find('{\n  "')
        with contextlib.suppress(ValueError):
            return figures_of(json.JSONDecoder().raw_decode(printed[max(start, 0) :])[0])
    if errors := [line for line in said if line.startswith("error: ")]:
        return failure("failed", errors[-1].removeprefix("error: "))
    name = _SIGNALS.get(status if status > 0 else 128 - status)
    reason = f"Killed by {name}." if name else f"Exited with status {status}, and no result."
    if name == "SIGKILL":
        reason += " If memory ran out, run fewer jobs at once."
    return failure("crashed", reason + (f" Its last line: {said[-1][:200]}" if said else ""))
