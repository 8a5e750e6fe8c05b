"""Compiles this package's model into artifacts/, with TI's tools on an x86 host.

Run it with the Python of edgeai-tidl-tools, with SOC and TIDL_TOOLS_PATH set, and with the latter
in LD_LIBRARY_PATH. It does not need xdl. It follows TI's documentation, and was not tested
against TI's software.
"""

from __future__ import annotations

import importlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml

PROVIDER = "TIDLCompilationProvider"
DELEGATE = "tidl_model_import_tflite.so"
Run = Callable[[dict[str, Any]], object]


def start_onnxrt(model: str, options: dict[str, Any]) -> Run:
    runtime = importlib.import_module("onnxruntime")
    if PROVIDER not in runtime.get_available_providers():
        sys.exit(f"This onnxruntime has no {PROVIDER}. Use TI's build of it.")
    settings = runtime.SessionOptions()
    # Optimization would rename and fuse the nodes that the options name.
    if hasattr(runtime, "GraphOptimizationLevel"):
        settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(
        model,
        providers=[PROVIDER, "CPUExecutionProvider"],
        provider_options=[options, {}],
        sess_options=settings,
    )
    return lambda feed: session.run(None, feed)


def start_tflitert(model: str, options: dict[str, Any]) -> Run:
    runtime = importlib.import_module("tflite_runtime.interpreter")
    delegate = runtime.load_delegate(str(Path(options["tidl_tools_path"], DELEGATE)), options)
    interpreter = runtime.Interpreter(model_path=model, experimental_delegates=[delegate])
    interpreter.allocate_tensors()

    def run(feed: dict[str, Any]) -> None:
        # A frame's arrays are in the model's order.
        for details, array in zip(interpreter.get_input_details(), feed.values(), strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()

    return run


def is_complete(artifacts: Path) -> bool:
    """TI's tools may end without a complaint, and without some of their results."""
    networks, interfaces = (list(artifacts.glob(f"*tidl_{end}.bin")) for end in ("net", "io_1"))
    has_pairs = 0 < len(networks) == len(interfaces)
    has_contents = all(path.stat().st_size for path in (*networks, *interfaces))
    return has_pairs and has_contents and (artifacts / "allowedNode.txt").is_file()


def main() -> None:
    tools = os.environ.get("TIDL_TOOLS_PATH")
    if not tools:
        sys.exit("TIDL_TOOLS_PATH is not set. Set up edgeai-tidl-tools first.")
    tools = str(Path(tools).resolve())
    os.chdir(Path(__file__).resolve().parent)
    description = Path("param.yaml")
    parameters = yaml.safe_load(description.read_text(encoding="utf-8"))
    session, artifacts = parameters["session"], Path("artifacts").resolve()

    def record(state: str) -> None:
        parameters["xdl"]["artifacts"] = state
        description.write_text(yaml.safe_dump(parameters, sort_keys=False), encoding="utf-8")

    record("to be compiled")
    shutil.rmtree(artifacts, ignore_errors=True)  # TI's tools need it empty.
    artifacts.mkdir()
    options = {key: str(value) for key, value in session["runtime_options"].items()}
    options.update(tidl_tools_path=tools, artifacts_folder=str(artifacts))
    start = start_tflitert if session["session_name"] == "tflitert" else start_onnxrt
    try:
        run = start(session["model_path"], options)
    except ImportError as error:
        sys.exit(f"{error}. Run this with the Python of edgeai-tidl-tools.")
    for path in sorted(Path("calibration").glob("*.npz")):
        with np.load(path) as frame:
            run(dict(frame))
    del run  # The session may write more as it ends.
    if not is_complete(artifacts):
        sys.exit("TI's tools left artifacts out, so the model would run on Arm. See their log.")
    record("compiled")
    print(f"Compiled into {artifacts}")


if __name__ == "__main__":
    main()
