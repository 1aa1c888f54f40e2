"""The memory that a GPU needs in a layout."""

from closlab.workloads.training.layout import VALUE_BYTES, Layout
from closlab.workloads.training.schedule import warm_up

OPTIMISER_BYTES = 12  # for each parameter: its 32-bit copy and Adam's two moments
# For each token, layer and hidden unit, with sequence parallelism and no stored attention scores
# (Korthikanti et al., arXiv 2205.05198). `MLP_BYTES` of them are those inside the MLP.
ACTIVATION_BYTES = 34
MLP_BYTES = 16
# The layers that FSDP holds whole: the weights in use and the next ones, and the gradients in work and the last ones.
GATHERED_LAYERS = 2


def memory_bytes(layout: Layout) -> dict[str, float]:
    """The memory used on the fullest GPU, by its parts and as their `total`.

    Earlier stages have more layers and hold more micro-batches, so the fullest is the first. If the model begins with
    dense layers, it may also be the stage with the first experts, or the one after it.
    """
    stages = {0}
    if first := layout.shape.dense_layers:
        stage = next(at for at in range(layout.pipeline) if any(first in each for each in layout.chunks(at)))
        stages |= {stage, (stage + 1) % layout.pipeline}
    return max((_on_stage(layout, stage) for stage in sorted(stages)), key=lambda parts: parts["total"])


def fits(layout: Layout) -> bool:
    return memory_bytes(layout)["total"] <= layout.settings.gpu.memory_bytes


def _on_stage(layout: Layout, stage: int) -> dict[str, float]:
    settings, chunks = layout.settings, layout.chunks(stage)
    held = layout.parameters(chunks)
    whole = sum(held.values())
    shard = sum(count / layout.size(group) for group, count in held.items())
    parts = {
        "weights": VALUE_BYTES * (shard if settings.fsdp else whole),
        "gradients": VALUE_BYTES * (shard if settings.fsdp else whole),
        "optimiser": OPTIMISER_BYTES * (shard if settings.fsdp or settings.sharded_optimiser else whole),
        "activations": _activation_bytes(layout, stage),
    }
    if settings.fsdp:
        layer = layout.layer_parameters(layout.shape.is_sparse(chunks[-1][-1]))
        gathered = sum(count for group, count in layer.items() if layout.size(group) > 1)
        parts["gathered"] = GATHERED_LAYERS * (layout.operand_bytes + VALUE_BYTES) * gathered
    return {**parts, "total": sum(parts.values())}


def _activation_bytes(layout: Layout, stage: int) -> float:
    """A recomputed layer keeps only its input, and one such layer at a time has all its activations again."""
    shape, chunks, recomputed = layout.shape, layout.chunks(stage), layout.recomputed(stage)
    dense = ACTIVATION_BYTES * shape.hidden
    # An expert keeps a token's input and its three inner vectors. Every GPU has room for the busiest expert's tokens.
    routed = shape.active_experts * (layout.expert_skew if layout.expert > 1 else 1)
    sparse = (
        dense - MLP_BYTES * shape.hidden + routed * VALUE_BYTES * (shape.hidden + 3 * shape.expert_hidden)
    )
    kept = again = 0.0  # for each token
    for chunk, dropped in zip(chunks, recomputed, strict=True):
        stored = chunk[len(dropped) :]
        with_experts = shape.sparse_among(stored)
        kept += with_experts * sparse + (len(stored) - with_experts) * dense
        kept += len(dropped) * VALUE_BYTES * shape.hidden
        if dropped:
            again = sparse if shape.is_sparse(dropped[-1]) else dense
    in_flight = (warm_up(layout, stage) + 1) / len(chunks)
    return (kept * in_flight + again) * layout.tokens / layout.tensor
