"""A stand-in for TIDL that insists on the documented calls, and misbehaves as TI_DOUBLE says.

It quantizes nothing: the stock runtimes compute its results. TI_DOUBLE is JSON, with `fault`, the
operators that it `refuses`, those that it `dies_on` or `hangs_on` together, and a `journal` file.
"""

import ctypes
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

SCRIPT = json.loads(os.environ.get("TI_DOUBLE", "{}"))
FAULT = SCRIPT.get("fault")
LIBC = ctypes.PyDLL(None)  # Its calls keep the GIL.
KEYS = {"tidl_tools_path", "artifacts_folder", "tensor_bits", "accuracy_level", "debug_level"}
KEYS |= {"max_num_subgraphs", "deny_list:layer_name", "core_number", "model_type"}

if SCRIPT.get("board"):
    platform.machine = lambda: "aarch64"
if FAULT == "illegal-instruction":
    os.kill(os.getpid(), 4)


def say(text):
    """Through C's buffer, which a crash does not flush."""
    LIBC.puts(text.encode())


def journal(**entry):
    with Path(SCRIPT["journal"]).open("a") as file:
        print(json.dumps(entry), file=file)


class Tidl:
    def __init__(self, nodes, options, compiles):
        assert all(isinstance(value, str) for value in options.values())
        assert all(key in KEYS or key.startswith("advanced_options:") for key in options), options
        assert os.environ["SOC"]
        if not SCRIPT.get("board"):
            assert options["tidl_tools_path"] == os.environ["TIDL_TOOLS_PATH"]
            assert options["tidl_tools_path"] in os.environ["LD_LIBRARY_PATH"].split(":")
        self.nodes, self.options, self.compiles = nodes, options, compiles
        self.folder, self.runs = Path(options["artifacts_folder"]), 0
        journal(compiles=compiles, options=options, pid=os.getpid())
        say(' 0.2s:  VX_ZONE_ERROR:Enabled\n{"tensors": []}\n**  1 WARNINGS  0 ERRORS  **')
        self._import() if compiles else self._load()

    def _import(self):
        assert not SCRIPT.get("board")
        assert not list(self.folder.iterdir())
        say("|  TIDL Tools Version  |  \033[32;1m11_02_04_00\033[0m  |")
        say("|  C7x Firmware Version  |  \033[32;1m11_02_04_00\033[0m  |")
        denied = self.options.get("deny_list:layer_name", "").split(",")
        self.groups, taken = [[]], set()
        for index, (name, op) in enumerate(self.nodes):
            if name in denied or op in SCRIPT.get("refuses", ()):
                self.groups.append([])
            else:
                self.groups[-1].append(index)
                taken.add(op)
        self.groups = [group for group in self.groups if group]
        if FAULT == "ignores-deny-list":
            taken = {op for _, op in self.nodes}
        if taken >= set(SCRIPT.get("dies_on", [None])):
            say("free(): invalid pointer")
            LIBC.abort()
        if taken >= set(SCRIPT.get("hangs_on", [None])):
            journal(
                helper=subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid
            )
            LIBC.sleep(60)

    def _load(self):
        assert (self.folder / "subgraph_0_tidl_net.bin").read_bytes() == b"net"
        if FAULT == "arm" or not (self.folder / "allowedNode.txt").exists():
            say(
                "******** WARNING ******* : Could not open allowedNode.txt for reading... "
                "Entire model will run on ARM without any delegation to TIDL !"
            )
        if FAULT == "error-line":
            say("TIDL_RT_OVX: ERROR: Verify OpenVX graph failed")

    def ran(self, outputs):
        self.runs += 1
        if self.compiles:
            wanted = int(self.options.get("advanced_options:calibration_frames", 20))
            assert self.runs <= wanted
            if self.runs == wanted:
                self._write()
            return outputs
        if FAULT == "second-run" and self.runs == 2:
            LIBC.abort()
        spoil = {
            "zeros": lambda array: array * 0,
            "noise": lambda array: array * 0 + 99 * self.runs,
            "rows": lambda array: array[..., :1],
        }.get(FAULT, lambda array: array)
        return [
            spoil(array).reshape((1,) * (6 - array.ndim) + spoil(array).shape) for array in outputs
        ]

    def _write(self):
        numbers = [len(self.groups), *(n for group in self.groups for n in (len(group), *group))]
        if FAULT != "no-list":
            (self.folder / "allowedNode.txt").write_text("".join(f"{n}\n" for n in numbers))
        for number in range(0 if FAULT == "no-binaries" else len(self.groups)):
            (self.folder / f"subgraph_{number}_tidl_net.bin").write_bytes(b"net")
            (self.folder / f"subgraph_{number}_tidl_io_1.bin").write_bytes(b"io")
        lines = [
            f"{index} {name} {op} outputAdjNodes 1 0 inputAdjNodes 1 0 diagInfo "
            + ("UNSUPPORTED here" if op in SCRIPT.get("refuses", ()) else "")
            for index, (name, op) in enumerate(self.nodes)
        ]
        if FAULT == "bare":
            return
        (self.folder / "tempDir").mkdir()
        (self.folder / "tempDir/graphvizInfo.txt").write_text("\n".join([str(len(lines)), *lines]))

    def counters(self):
        spans = {"ts:run": 3_000_000, "ddr:read": 5_000_000, "ddr:write": 1_000_000}
        if FAULT != "silent-arm":
            phases = {"copy_in": 100_000, "proc": 2_000_000, "copy_out": 150_000}
            spans |= {f"ts:subgraph_out_0_{phase}": span for phase, span in phases.items()}
        starts = {f"{key}_start": 7 for key in spans}
        return starts | {f"{key}_end": 7 + span for key, span in spans.items()}
