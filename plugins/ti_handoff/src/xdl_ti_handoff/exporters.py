"""The two formats of `xdl export`. Their work is imported when one is chosen."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from xdl.plugin import Exported, Exporter

if TYPE_CHECKING:
    import click

    from xdl.cli import Export


class QdqExporter(Exporter):
    name = "qdq"
    description = "xdl's calibrated quantization as an ONNX QDQ model, for TI's prequantized_model"
    needs = "session"

    def write(self, export: Export, path: Path) -> Exported:
        from xdl_ti_handoff.qdq.export import export_qdq

        return export_qdq(export, path)


class EdgeAiExporter(Exporter):
    name = "edgeai"
    description = "A package for TI's compiler and apps: model, calibration frames and param.yaml"
    needs = "session"
    writes_folder = True

    def flags(self) -> Sequence[click.Option]:
        import click

        return [
            click.Option(
                ["--prequantized"],
                is_flag=True,
                help="Pack xdl's QDQ model, so that TI's tools do not calibrate.",
            ),
            click.Option(["--no-fix"], is_flag=True, help="Leave the model's nodes as they are."),
            click.Option(
                ["--task"],
                metavar="TYPE",
                help="TI's task_type, such as classification, detection or segmentation.",
            ),
        ]

    def write(self, export: Export, path: Path) -> Exported:
        from xdl_ti_handoff.edgeai.package import export_package

        return export_package(export, path)
