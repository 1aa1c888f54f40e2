"""What a GPU computes and exchanges for one layer and one micro-batch."""

from typing import Literal, NamedTuple

from closlab.workloads.training.layout import VALUE_BYTES, Group, Layout

Phase = Literal["forward", "recompute", "backward", "gradients"]
Action = Literal[
    "compute", "all-reduce", "all-gather", "reduce-scatter", "dispatch", "combine", "send", "receive"
]


class Operation(NamedTuple):
    """Something that every GPU of a stage does. Equal operations become the runs of one task, one after the other."""

    name: str  # in the timeline
    phase: Phase
    action: Action
    amount: float  # picoseconds, or bytes: a collective's whole array, or all that a GPU dispatches
    group: Group | None = None  # of a collective
    is_routed: bool = False  # `amount` is the mean, and each GPU's follows the load on its experts
    bucket: int = 0  # tells equal buckets of gradients apart, so that one can start before the last has ended


def layer_operations(layout: Layout, phase: Phase, sparse: bool) -> list[Operation]:
    """One layer's operations, of which each waits for the one before. FSDP's run beside them, and are not here."""
    common = _common(layout, phase, sparse)
    experts = _experts(layout, phase) if sparse else []
    # As in Llama 3, the keys and values of the whole sequence are gathered, and not kept for the backward pass.
    shape = layout.shape
    heads = max(shape.kv_heads / layout.tensor, 1)
    size_bytes = VALUE_BYTES * layout.tokens * layout.context * heads * shape.attention_width / shape.heads
    gather = Operation("keys and values", phase, "all-gather", size_bytes, "context")
    if phase == "backward":
        operations = [*experts, gather, *common, gather._replace(action="reduce-scatter")]
    else:
        operations = [gather, *common, *experts]
    return [each for each in operations if not each.group or layout.size(each.group) > 1]


def _time_ps(layout: Layout, phase: Phase, parameters: float, attention_flop: float = 0) -> float:
    """The time for one GPU's tokens. Forward, a parameter costs 2 FLOP a token. Backward, all costs twice as much."""
    gpu, is_fp8 = layout.settings.gpu, layout.settings.precision == "fp8"
    token_ps = gpu.time_ps(2 * parameters, is_fp8) + gpu.time_ps(attention_flop)
    return token_ps * layout.tokens / layout.tensor * (2 if phase == "backward" else 1)


def _common(layout: Layout, phase: Phase, sparse: bool) -> list[Operation]:
    """The part of a layer that every token passes.

    Attention and the MLP each end in an all-reduce. The GPU waits for both, so a dense layer can be two equal halves.
    """
    shape = layout.shape
    # Each unit of the queries and values costs 2 FLOP for each earlier token, which are half the sequence on average.
    attention_flop = layout.settings.model.sequence * shape.attention_width
    time_ps = _time_ps(layout, phase, shape.common_parameters(sparse), attention_flop)
    parts = 2 if layout.tensor > 1 and not sparse else 1
    return parts * [
        Operation(phase, phase, "compute", time_ps / parts),
        Operation("tensor all-reduce", phase, "all-reduce", layout.activation_bytes, "tensor"),
    ]


def _experts(layout: Layout, phase: Phase) -> list[Operation]:
    """A copy of each token goes to each of its experts, and the results come back. So do their gradients."""
    shape, is_routed = layout.shape, layout.expert > 1
    copies_bytes = shape.active_experts * layout.activation_bytes
    # Each GPU of a tensor-parallel group dispatches a part of the tokens.
    own_bytes = copies_bytes / layout.tensor
    time_ps = _time_ps(layout, phase, shape.active_experts * shape.expert_parameters)
    # A group that has all the experts adds up a token's results before it reduces them.
    reduced_bytes = copies_bytes if is_routed else layout.activation_bytes
    return [
        Operation("dispatch", phase, "dispatch", own_bytes * layout.operand_bytes / VALUE_BYTES, "expert"),
        Operation(f"{phase}, experts", phase, "compute", time_ps, is_routed=is_routed),
        Operation("tensor all-reduce", phase, "all-reduce", reduced_bytes, "tensor", is_routed),
        Operation("combine", phase, "combine", own_bytes, "expert"),
    ]
