"""What `run` and `bench` share: from their flags to a session and a feed, and the report on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xdl.calibration import StandIn
from xdl.cli import inputs
from xdl.cli.console import Document, progress
from xdl.cli.files import Files
from xdl.cli.placement import describe_plan, show_plan
from xdl.cli.request import apply_flags, read_request
from xdl.feeds import Shapes, assume_batch_of_one, bind_shapes
from xdl.ir import Graph, format_shape
from xdl.plugin.registry import Registry
from xdl.session import Session
from xdl.simplify import simplify
from xdl.target import choose_target

_RANDOM = f"seeded random data (seed {inputs.SEED})"


class Job:
    """A model with its feed and its calibration data, read and checked."""

    def __init__(
        self,
        registry: Registry,
        model: Path,
        backend: str | None,
        device: str | None,
        shapes: Shapes,
        options: Mapping[str, str],
        input_files: Sequence[str],
        calibration: Path | None,
        threads: int | None,
        **reader_flags: Any,
    ) -> None:
        # A mistyped name should not have to wait for a large model to load.
        self.threads = choose_target(registry, backend, device, options, threads).context.threads
        self.request = read_request(registry, model, backend, device, shapes, options)
        self._interface = _interface_of(self.request.graph, registry)
        self._files = Files(registry, reader_flags)
        self._calibration = calibration
        self._calibration_files: list[Path] = []
        self._notes = self.request.notes
        if calibration is not None:
            self._calibration_files, strays = inputs.list_calibration_files(
                calibration, self._files
            )
            if strays:
                self._notes.append(f"Skipped {strays} file(s) in '{calibration}': not data.")
        self._paths: dict[str, Path] = {}
        if input_files:
            self.feed, self._paths = inputs.read_feed(
                input_files, self._interface.inputs, self._files
            )
            self._bind_to(self.feed)
        else:
            self._bind_without_inputs()
            self.feed = inputs.random_feed(self._interface.inputs)
        bind_shapes(self.request.graph, {name: array.shape for name, array in self.feed.items()})
        apply_flags(self.request)

    @property
    def files_read(self) -> list[Path]:
        """The model, the inputs and the calibration data."""
        return [self.request.path, *self._paths.values(), *self._calibration_files]

    def start(self) -> Session:
        """Calibrate, where a backend needs it, and compile."""
        # Only a partition that cannot do without calibration gets the feed in its place.
        frames = StandIn([self.feed]) if self._calibration is None else self._frames()
        return Session(
            self.request.graph,
            calibration=frames,
            threads=self.threads,
            progress=progress,
            **self.request.choices,
        )

    def describe(self, session: Session) -> Document:
        """Return the plan, and where the data came from, as JSON values."""
        document = {"model": str(self.request.path), **describe_plan(session.plan)}
        document["inputs"] = [
            {
                "name": name,
                "dtype": str(array.dtype),
                "shape": array.shape,
                "file": str(self._paths[name]) if self._paths else None,
            }
            for name, array in self.feed.items()
        ]
        document["preprocessing"] = self._files.preprocessing
        document["calibration"] = self._describe_calibration(session)
        document["notes"] += self._notes
        if unused := self._files.unused_flags():
            document["warnings"].append(f"No effect on these inputs: {', '.join(unused)}.")
        return document

    def _frames(self) -> Iterable[inputs.Feed]:
        return inputs.read_frames(self._calibration_files, self._interface.inputs, self._files)

    def _bind_to(self, feed: inputs.Feed) -> None:
        bind_shapes(self._interface, {name: array.shape for name, array in feed.items()})

    def _bind_without_inputs(self) -> None:
        if not all(value.is_static for value in self._interface.inputs):
            self._bind_to(next(iter(self._frames()), {}))
        assumed = assume_batch_of_one(self._interface.inputs)
        bind_shapes(self._interface, assumed)
        for name, shape in assumed.items():
            self._notes.append(f"Input '{name}' has an open batch: run as {format_shape(shape)}.")

    def _describe_calibration(self, session: Session) -> Document:
        frames = session.calibration_frames
        if not frames:
            source = None
            why = "no partition needs it" if session.plan.offloads else "nothing is offloaded"
            text = f"{'none' if self._calibration is None else 'not used'}: {why}"
        elif self._calibration is not None:
            source, text = "files", f"{frames} frame(s) from {self._calibration}"
        else:
            source = "inputs" if self._paths else "random"
            text = f"on {'the inputs' if self._paths else _RANDOM}, as there is no --calibration: "
            text += "results are flattered" if self._paths else "of no use for real data"
        return {"source": source, "frames": frames, "description": text}


def _interface_of(graph: Graph, registry: Registry) -> Graph:
    """Return the inputs alone, as files should be read for them."""
    if any(value.static_dtype.kind in "iu" and not value.quantization for value in graph.inputs):
        # In ONNX, only the nodes that read an input tell how it is quantized.
        graph = graph.copy()
        simplify(graph, registry.operators)
    return Graph([value.copy() for value in graph.inputs], [], [])


def show_job(document: Document) -> None:
    """Print what `Job.describe` returns."""
    facts = []
    for given in document["inputs"]:
        origin = given["file"] or f"{_RANDOM}, as there is no --input"
        tensor = f"{given['name']} ({given['dtype']} {format_shape(given['shape'])})"
        facts.append(("Input", f"{tensor}: {origin}"))
    facts += [
        ("Preprocessing", f"{name}: {how}") for name, how in document["preprocessing"].items()
    ]
    show_plan(document, [*facts, ("Calibration", document["calibration"]["description"])])
