"""Runs jobs on a Dask cluster. Dask gives the jobs of a worker that dies to the others."""

from __future__ import annotations

import contextlib
import importlib
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

import xdl
from xdl import BackendError, UsageError
from xdl_evaluation.sweep.jobs import Job
from xdl_evaluation.sweep.processes import Results, run_job
from xdl_evaluation.sweep.rows import Row, failure

_CONNECT_SECONDS = 10.0
_WORKER_SECONDS = 120.0
_POLL_SECONDS = 0.1
_RESUME = "Run the sweep again, and it resumes."


def run_on_cluster(jobs: Mapping[str, Job], address: str) -> Results:
    distributed = _import_dask()
    with _quiet_client(), _connect(distributed, address) as client:
        # A job reads files, so Dask must not take an earlier result for it.
        waiting = {
            key: client.submit(_run_on_worker, job, xdl.__version__, pure=False)
            for key, job in jobs.items()
        }
        staffed = time.monotonic()
        while waiting:
            time.sleep(_POLL_SECONDS)
            for key in [key for key, future in waiting.items() if future.done()]:
                yield key, _result(distributed, waiting.pop(key), address)
            if not waiting or _has_workers(client, address):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > _WORKER_SECONDS:
                cause = f"The scheduler at '{address}' has had no worker for {_WORKER_SECONDS:g} s"
                raise BackendError(cause, f"Start some with 'dask worker {address}'. {_RESUME}")


def _import_dask() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError as error:
        remedy = "Install the extra, xdl-evaluation[dask], or leave --scheduler out."
        raise UsageError("--scheduler needs Dask, which is not installed", remedy) from error


@contextlib.contextmanager
def _quiet_client() -> Iterator[None]:
    """Dask logs tracebacks for a lost scheduler, which has its own error here."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


def _connect(distributed: Any, address: str) -> Any:
    if not address.strip():
        # Dask would start a cluster of its own.
        raise UsageError("--scheduler is empty", "Give an address, as tcp://HOST:8786.")
    try:
        # A client that fails on its address takes long to close.
        distributed.comm.get_address_host_port(address)
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        cause = f"'{address}' is not a scheduler's address: {error}"
        raise UsageError(cause, "Write --scheduler as tcp://HOST:8786.") from error
    except Exception as error:
        remedy = "Start one with 'dask scheduler', or leave --scheduler out."
        raise BackendError(f"No Dask scheduler answers at '{address}'", remedy) from error


def _has_workers(client: Any, address: str) -> bool:
    try:
        return bool(client.nthreads())
    except Exception as error:
        raise BackendError(f"The scheduler at '{address}' was lost", _RESUME) from error


def _result(distributed: Any, future: Any, address: str) -> Row:
    if future.cancelled():
        raise BackendError(f"The scheduler at '{address}' was lost, or cancelled a job", _RESUME)
    try:
        return dict(future.result())
    except distributed.KilledWorker:
        return failure("crashed", "Each worker that took this job died.")
    except xdl.XdlError:
        raise
    except Exception as error:
        cause = f"The cluster at '{address}' cannot run a job: {type(error).__name__}: {error}"
        raise BackendError(cause, "Install xdl on its scheduler and its workers.") from error


def _run_on_worker(job: Job, version: str) -> Row:
    if version != xdl.__version__:
        cause = f"A worker has xdl {xdl.__version__}, and this is {version}"
        raise BackendError(cause, "Install the same on every worker.")
    if not job.folder.is_dir():
        cause = f"A worker has no folder '{job.folder}'"
        raise BackendError(cause, "Give the workers the sweep's files, at the same paths.")
    worker = _import_dask().get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def is_unwanted() -> bool:
        # Dask cannot stop a thread. It only marks the task, or the worker.
        return task.state == "cancelled" or worker.status.name in ("closing", "closed")

    result = run_job(job, is_unwanted)
    if result["status"] == "pending":
        raise _import_dask().Reschedule
    return result
