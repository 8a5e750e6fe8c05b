"""Lowers a graph with given answers, and times its layers."""

from __future__ import annotations

import functools
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from xdl.ir import Node, Value
from xdl.plugin import Context
from xdl_cpu.lowering.methods import Choice, Chooser
from xdl_cpu.lowering.schedule import Schedule
from xdl_cpu.runtime.executable import NativeExecutable
from xdl_cpu.tuning.layers import describe_layer
from xdl_cpu.tuning.search import Question, Setting, Times


class CpuTrial:
    """No code is generated for it until it is timed."""

    clock = staticmethod(time.perf_counter_ns)

    def __init__(
        self,
        lower: Callable[[Chooser], Schedule],
        context: Context,
        answers: Mapping[Setting, str | None],
    ) -> None:
        self.answers = dict(answers)
        self.questions: dict[Setting, Question] = {}
        self.followed: set[Setting] = set()
        """The settings whose answer was on offer."""
        self._context = context
        self.schedule = lower(self._choose)

    def _choose(
        self,
        nodes: Sequence[Node],
        setting: str,
        default: Choice,
        alternatives: Callable[[], Mapping[str, Choice]],
    ) -> Choice:
        key, offered = Setting(describe_layer(nodes), setting), alternatives()
        candidates = [name for name, choice in offered.items() if choice != default]
        self.questions.setdefault(key, Question(candidates)).nodes.update(nodes)
        answer = self.answers.get(key)
        if answer is None or answer not in offered:
            return default
        self.followed.add(key)
        return offered[answer]

    @property
    def refused(self) -> list[Setting]:
        """The settings whose answer no layer could take."""
        asked = (key for key in self.questions if self.answers.get(key) is not None)
        return [key for key in asked if key not in self.followed]

    @functools.cached_property
    def _executable(self) -> NativeExecutable:
        return NativeExecutable(self.schedule, self._context)

    def time(self, nodes: Collection[Hashable]) -> Times:
        """Only these layers run, so no input has to be found that the whole model accepts."""
        times = Counter[Hashable]()
        for layer in self._executable.layers_of(nodes):
            for value in {value for node in layer.nodes for value in node.operands}:
                self._blank(value)
            start, end, shares = layer.timed({}, self.clock)
            for node, _, fraction in shares:
                times[node] += round((end - start) * fraction)
        return times

    def _blank(self, value: Value) -> None:
        """Give all trials the same input: large bytes and denormal floats take longer."""
        if (place := self._executable.place_of(value)) is not None:
            place[...] = value.quantization.zero_point.flat[0] if value.quantization else 0
