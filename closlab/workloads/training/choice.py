"""Chooses the degrees of parallelism that a job leaves out, and says what would help if no layout fits."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import gcd

from closlab.scenario.workloads.training import Training
from closlab.settings.base import SettingError
from closlab.topologies import Host
from closlab.topologies.graph import MOST_HOSTS
from closlab.workloads.training.layout import Layout, groups_stay_in_servers
from closlab.workloads.training.memory import fits, memory_bytes
from closlab.workloads.training.shape import Shape, shape_of

WIDEST_EXPERT = 64  # unless the scenario asks for more; DeepSeek-V3 was trained with this
MOST_LAYER_PASSES = 500_000  # of a replica in a step


def choose_layout(settings: Training, hosts: Sequence[Host]) -> Layout:
    """Chooses, among the layouts that fit, the one with the most GPUs and then the smallest replica."""
    shape = shape_of(settings.model)
    _check_experts(settings, shape)
    _check_pipeline(settings, shape)
    least = _layout(settings, shape, settings.tensor_parallel or 1, _depths(settings, shape)[0], 0)
    _check_gpus(least, len(hosts))
    widths = _widths(settings, shape, hosts)
    possible = list(_layouts(settings, shape, widths, len(hosts)))
    fitting = [layout for layout in map(_with_recomputation, possible) if fits(layout)]
    if not fitting:
        raise SettingError(_shortfall(possible, widths), "model")
    fills = settings.hosts is not None or settings.data_parallel is None
    # Tensor parallelism is cheap on a server's inner network. It is costly over NICs, and for routed tokens.
    prefers_tensor = hosts[0].server is not None and not shape.experts
    best = min(
        fitting,
        key=lambda it: (
            -it.gpus * fills,
            it.tensor * it.pipeline,
            it.pipeline if prefers_tensor else it.tensor,
        ),
    )
    if best.micro_batches * shape.layers > MOST_LAYER_PASSES:
        raise SettingError(
            f"the micro-batches times the layers may be {MOST_LAYER_PASSES:,}", "micro_batches"
        )
    return best


def _check_experts(settings: Training, shape: Shape) -> None:
    expert, skew = settings.expert_parallel or 1, settings.expert_skew or 1
    if not shape.experts and max(expert, skew) > 1:
        reason = "the model has no experts: choose mixtral-8x7b or deepseek-v3, or give your own `experts`"
        raise SettingError(reason, "expert_parallel" if expert > 1 else "expert_skew")
    if shape.experts % expert:
        raise SettingError(f"it must divide the model's {shape.experts} experts", "expert_parallel")
    if (settings.data_parallel or 0) % expert:
        raise SettingError(f"it must divide the {settings.data_parallel:,} replicas", "expert_parallel")
    if skew * shape.active_experts > shape.experts:
        most = shape.experts / shape.active_experts
        raise SettingError(
            f"it must be at most {most:.4g}, at which an expert gets every token", "expert_skew"
        )


def _check_pipeline(settings: Training, shape: Shape) -> None:
    stages, chunks, layers = settings.pipeline_parallel, settings.interleave, shape.layers
    if (stages or 1) > layers:
        raise SettingError(f"the model has only {layers} layers", "pipeline_parallel")
    if chunks > 1 and stages == 1:
        raise SettingError("it needs a pipeline of at least two stages", "interleave")
    if chunks > 1 and chunks > (most := max(layers // (stages or 2), 1)):
        raise SettingError(f"it must be at most {most}, as the model has only {layers} layers", "interleave")
    if not _depths(settings, shape):
        raise SettingError(
            "with `interleave`, it must be a multiple of the number of stages", "micro_batches"
        )


def _check_gpus(least: Layout, gpus: int) -> None:
    if least.context > (sequence := least.settings.model.sequence):
        raise SettingError(f"a sequence has only {sequence:,} tokens", "context_parallel")
    if least.gpus > gpus:
        degrees = {f"{kind}_parallel": degree for kind, degree in least.degrees().items()}
        widest_key = max(degrees, key=lambda key: getattr(least.settings, key) or 0)
        key = widest_key if (getattr(least.settings, widest_key) or 1) > 1 else "interleave"
        raise SettingError(f"{least} needs {least.gpus:,} GPUs, and it has {gpus:,}", key)


def _depths(settings: Training, shape: Shape) -> list[int]:
    """The numbers of stages that the job may have."""
    chunks, stages = settings.interleave, settings.pipeline_parallel
    depths = [stages] if stages else range(1, shape.layers // chunks + 1)
    return [
        depth for depth in depths if chunks == 1 or (depth > 1 and (settings.micro_batches or 0) % depth == 0)
    ]


def _widths(settings: Training, shape: Shape, hosts: Sequence[Host]) -> list[int]:
    """The sizes that its tensor-parallel groups may have. Only a written one may cross servers."""
    if settings.tensor_parallel:
        return [settings.tensor_parallel]
    widest = max(Counter(host.home for host in hosts).values())
    return [
        width for width in shape.tensor_widths() if width <= widest and groups_stay_in_servers(hosts, width)
    ]


def _layout(settings: Training, shape: Shape, tensor: int, pipeline: int, gpus: int) -> Layout:
    """The layout with as many replicas as so many GPUs hold, or with the fewest that the job may have."""
    expert = settings.expert_parallel or 1
    replica_gpus = tensor * settings.context_parallel * pipeline
    data = settings.data_parallel or max(gpus // (replica_gpus * expert), 1) * expert
    if shape.experts and not settings.expert_parallel:
        common = gcd(shape.experts, data)
        expert = max(divisor for divisor in range(1, WIDEST_EXPERT + 1) if common % divisor == 0)
    return Layout(settings, shape, tensor, pipeline, data, expert, float(settings.recompute or 0))


def _layouts(settings: Training, shape: Shape, widths: Sequence[int], gpus: int) -> Iterator[Layout]:
    for tensor, pipeline in product(widths, _depths(settings, shape)):
        if (layout := _layout(settings, shape, tensor, pipeline, gpus)).gpus <= gpus:
            yield layout


def _with_recomputation(layout: Layout) -> Layout:
    """With `recompute: auto`, a written layout recomputes the fewest layers that make it fit, or else all."""
    settings = layout.settings
    if settings.recompute is not None or not (settings.tensor_parallel and settings.pipeline_parallel):
        return layout
    layers = sum(map(len, layout.chunks(0)))
    choices = (replace(layout, recompute=count / layers) for count in range(layers + 1))
    return next(filter(fits, choices), replace(layout, recompute=1))


def _shortfall(possible: Sequence[Layout], widths: Sequence[int]) -> str:
    """The message for a model that doesn't fit. Its advice changes none of the degrees or switches that are written."""
    leanest = min(map(_with_recomputation, possible), key=lambda layout: memory_bytes(layout)["total"])
    settings, shape = leanest.settings, leanest.shape
    sentences = [
        f"the model doesn't fit: as {leanest}, a GPU would need {memory_bytes(leanest)['total'] / 1e9:,.1f} GB"
        f"{' even with recomputation' * (leanest.recompute == 1)} and has {settings.gpu.memory_bytes / 1e9:,.4g} GB"
    ]
    widest = [settings.tensor_parallel or max(shape.tensor_widths())]
    if larger := _fewest_gpus(settings, shape, widths) or _fewest_gpus(settings, shape, widest):
        sentences.append(f"It needs {larger.gpus:,} GPUs, as {larger}")
    if switches := _helpful_switches(possible):
        sentences.append(f"On the GPUs that it has, it would fit with {', or with '.join(switches)}")
    if not larger and not switches:
        degrees = [key for key in Training.known_keys() if key.endswith("_parallel")]
        written = [f"`{key}: {getattr(settings, key)}`" for key in degrees if _limits(settings, key)]
        limits = ", ".join(written) or f"tensor parallelism up to {widest[0]}"
        sentences.append(f"No number of GPUs is enough with {limits}")
        if (
            settings.context_parallel == 1
            and memory_bytes(leanest)["activations"] > settings.gpu.memory_bytes / 2
        ):
            sentences.append("`context_parallel` or a smaller micro-batch would leave fewer activations")
    return ". ".join(sentences)


def _limits(settings: Training, key: str) -> bool:
    return key in settings.model_fields_set and getattr(settings, key) is not None


def _helpful_switches(possible: Sequence[Layout]) -> list[str]:
    """The smallest sets of keys, among those that are left out, that make the model fit on the same GPUs."""
    settings = possible[0].settings
    keys = ["sharded_optimiser", "fsdp", "recompute"] if settings.can_shard else ["recompute"]
    free = [key for key in keys if not _limits(settings, key)]
    for count in 1, 2:
        found = []
        for chosen in combinations(free, count):
            changed = settings.model_copy(update=dict.fromkeys(chosen, True))
            trials = (
                replace(it, settings=changed, recompute=float(changed.recompute or 0)) for it in possible
            )
            if any(map(fits, map(_with_recomputation, trials))):
                found.append(" and ".join(f"`{key}: true`" for key in chosen))
        if found:
            return found
    return []


def _fewest_gpus(settings: Training, shape: Shape, widths: Sequence[int]) -> Layout | None:
    """The smallest layout that fits and has the written degrees, if there is one."""
    best = None
    for pipeline, tensor in product(_depths(settings, shape), widths):
        most = best.gpus - 1 if best else MOST_HOSTS
        best = _fewest_replicas(_layout(settings, shape, tensor, pipeline, 0), most) or best
    return best


def _fewest_replicas(least: Layout, most_gpus: int) -> Layout | None:
    """The first layout that fits as replicas are added. They save memory if they share state or experts."""
    settings, shape = least.settings, least.shape
    is_chosen = shape.experts and not (settings.expert_parallel or settings.data_parallel)
    experts = (
        [count for count in range(1, WIDEST_EXPERT + 1) if shape.experts % count == 0] if is_chosen else [1]
    )
    found = None
    for step in (least.gpus * count for count in experts):

        def on(gpus: int) -> Layout:
            return _with_recomputation(_layout(settings, shape, least.tensor, least.pipeline, gpus))

        sizes = range(step, (found.gpus - 1 if found else most_gpus) + 1, step)
        if sizes and fits(on(sizes[-1])):
            place = bisect_left(sizes, True, hi=len(sizes) - 1, key=lambda gpus: fits(on(gpus)))
            found = on(sizes[place])
    return found
