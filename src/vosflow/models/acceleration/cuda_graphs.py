"""Replays a tensor function as a CUDA graph, once it has been called repeatedly with equal shapes."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

# A capture costs about as much as this many eager calls.
EAGER_CALL_COUNT = 3
# Larger inputs keep the GPU busy for longer than their kernels take to launch.
MAX_INPUT_BYTES = 24 * 2**20
MAX_GRAPH_COUNT = 64


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    outputs: tuple[Tensor, ...]


@cache
def _get_capture_resources() -> tuple[torch.cuda.Stream, Any]:
    """All graphs share a memory pool, which is safe since outputs are copied after each replay."""
    return torch.cuda.Stream(), torch.cuda.graph_pool_handle()


class GraphedFunction:
    """Wraps a function of tensors and hashable constants. On other devices it is called as it is."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]]) -> None:
        self.function = function
        self._call_counts: Counter[Hashable] = Counter()  # by input shapes
        self._graphs: dict[Hashable, _CapturedGraph] = {}

    def __call__(self, *inputs: Any) -> tuple[Tensor, ...]:
        tensors = [value for value in inputs if isinstance(value, Tensor)]
        if not tensors[0].is_cuda or sum(tensor.nbytes for tensor in tensors) > MAX_INPUT_BYTES:
            return self.function(*inputs)
        key = tuple(value.shape if isinstance(value, Tensor) else value for value in inputs)
        self._call_counts[key] += 1
        if key not in self._graphs:
            if self._call_counts[key] <= EAGER_CALL_COUNT or len(self._graphs) == MAX_GRAPH_COUNT:
                return self.function(*inputs)
            self._graphs[key] = self._capture_graph(inputs)
        captured = self._graphs[key]
        for static_input, value in zip(captured.inputs, inputs, strict=True):
            if isinstance(value, Tensor):
                static_input.copy_(value)
        captured.graph.replay()
        return tuple(output.clone() for output in captured.outputs)

    def _capture_graph(self, inputs: tuple[Any, ...]) -> _CapturedGraph:
        static_inputs = [value.clone() if isinstance(value, Tensor) else value for value in inputs]
        graph, (stream, pool) = torch.cuda.CUDAGraph(), _get_capture_resources()
        # Not `torch.cuda.graph`, which empties the allocator's cache for each capture.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            # Libraries allocate their workspaces for a stream on its first use.
            self.function(*static_inputs)
            stream.synchronize()
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                outputs = self.function(*static_inputs)
            finally:
                graph.capture_end()
        return _CapturedGraph(graph, static_inputs, outputs)
