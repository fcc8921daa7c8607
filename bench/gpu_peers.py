"""The PyTorch set-ups that kiln is measured against on a GPU, and how they are timed.

cudnn     channels-last, autotuned cuDNN, with cuDNN's fused conv+bias(+add)+ReLU
          where that is faster
compile   torch.compile with frozen weights (10 s a case)
autotune  the same with max-autotune, which adds Triton convolutions (minutes a case)

Each is replayed as a CUDA graph, with FP16 channels-last input and outputs on the device.
"""

import statistics
from collections.abc import Callable

import onnx
import torch
from torch import Tensor

from onnx_to_torch import translate

WARM_UP_ROUNDS = 5
TIMED_ROUNDS = 30
REPLAYS_PER_ROUND = 10


def versions() -> str:
    return f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"


def time_peer(peer: str, model: onnx.ModelProto, batch: int) -> float:
    """Return the device time of one batch, in milliseconds."""
    torch.backends.cudnn.benchmark = True
    _, *dimensions = model.graph.input[0].type.tensor_type.shape.dim
    x = torch.randn(batch, *(dimension.dim_value for dimension in dimensions), device="cuda")
    x = x.half().contiguous(memory_format=torch.channels_last)
    with torch.no_grad():
        if peer == "cudnn":
            has_relu = any(node.op_type == "Relu" for node in model.graph.node)
            return min(_replay_ms(translate(model, fuse), x) for fuse in {False, has_relu})
        torch._dynamo.reset()
        options = {"freezing": True, "max_autotune": peer == "autotune"}
        module = translate(model, fuse_relu=False)
        return _replay_ms(torch.compile(module, options=options, dynamic=False), x)


def _replay_ms(module: Callable[[Tensor], list[Tensor]], x: Tensor) -> float:
    # Tuning and compiling must be over before the capture, and must not use the default stream.
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            outputs = module(x)
    torch.cuda.synchronize()
    if not all(output.isfinite().all() for output in outputs):
        raise RuntimeError("the peer's output is not finite")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module(x)
    rounds: list[float] = []
    for _ in range(WARM_UP_ROUNDS + TIMED_ROUNDS):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(REPLAYS_PER_ROUND):
            graph.replay()
        end.record()
        end.synchronize()
        rounds.append(start.elapsed_time(end) / REPLAYS_PER_ROUND)
    return statistics.median(rounds[WARM_UP_ROUNDS:])
