"""The named models, their published layouts, and the advice for a layout that doesn't fit."""

import re

import pytest
from pytest import approx

from closlab.errors import InputError
from closlab.scenario.workloads.training import Training
from closlab.settings.base import SettingError
from closlab.topologies import Host
from closlab.workloads.training.choice import choose_layout
from closlab.workloads.training.memory import memory_bytes
from closlab.workloads.training.shape import SHAPES
from tests.scenarios import star
from tests.traffic.test_job_defaults import jobs

LLAMA = {"model": "llama-3.1-405b", "tensor_parallel": 8, "pipeline_parallel": 16, "micro_batches": 32}
LLAMA |= {"sharded_optimiser": True}


def layout(gpus, **keys):
    """The layout on servers of eight."""
    hosts = [Host(f"h{number}", number, "leaf", f"server{number // 8}") for number in range(gpus)]
    return choose_layout(Training.model_validate(keys), hosts)


def advice(gpus, **keys):
    with pytest.raises(SettingError, match="doesn't fit") as refusal:
        layout(gpus, **keys)
    return str(refusal.value)


def counted(name):
    """The parameters that closlab stores for a model, and those that it computes with for one token."""
    shape = SHAPES[name]
    sparse = shape.layers - shape.dense_layers
    common = shape.dense_layers * shape.common_parameters(False) + sparse * shape.common_parameters(True)
    return [
        common + sparse * count * shape.expert_parameters for count in (shape.experts, shape.active_experts)
    ]


def test_mixtral_has_the_parameters_of_its_matrices_and_the_published_counts():
    layer = 4096 * (2 * 4096 + 2 * 1024 + 8 + 2)  # attention, the router and the norms
    counts = [32 * (layer + experts * 3 * 4096 * 14336) + (2 * 32000 + 1) * 4096 for experts in (8, 2)]
    assert counted("mixtral-8x7b") == approx(counts, abs=1)
    assert [round(count / 1e9, 1) for count in counts] == [46.7, 12.9]


def test_deepseek_has_the_parameters_of_its_matrices_and_the_published_counts():
    queries, latent = (7168 + 128 * 192 + 1) * 1536, 7168 * (512 + 64) + 512 * (128 * 256 + 1)
    everywhere = 61 * (queries + latent + 128 * 128 * 7168 + 2 * 7168) + (2 * 129280 + 1) * 7168
    counts = [
        everywhere + 3 * 3 * 7168 * 18432 + 58 * 7168 * (256 + (experts + 1) * 3 * 2048)
        for experts in (256, 8)
    ]
    assert counted("deepseek-v3") == approx(counts, abs=1)
    assert [int(count / 1e9) for count in counts] == [671, 37]


@pytest.mark.parametrize(
    ("gpus", "keys", "recomputed"),
    [
        (8192, LLAMA | {"data_parallel": 64}, 1 / 8),
        (8192, LLAMA | {"data_parallel": 64, "fsdp": True}, 0),
        (
            16384,
            LLAMA | {"context_parallel": 16, "model": {"kind": "llama-3.1-405b", "sequence": 2**17}},
            1 / 8,
        ),
        (64, {"model": "mixtral-8x7b", "pipeline_parallel": 4, "expert_parallel": 8, "interleave": 8}, 0),
        (2048, {"model": "deepseek-v3", "pipeline_parallel": 16, "expert_parallel": 64}, 2 / 4),
    ],
)
def test_a_published_layout_fits_with_no_more_recomputation_than_it_needs(gpus, keys, recomputed):
    keys = {"tensor_parallel": 1, "sharded_optimiser": True} | keys
    chosen = layout(gpus, **keys)
    assert (chosen.gpus, chosen.recompute) == (gpus, recomputed)
    assert memory_bytes(chosen)["total"] <= 80e9
    if recomputed:
        advice(gpus, **keys, recompute=recomputed - 1 / len(chosen.chunks(0)[0]))


def test_memory_is_that_of_an_interleaved_stage_with_experts_though_earlier_stages_have_none():
    model = {"parameters": "1B", "layers": 8, "hidden": 1024, "dense_layers": 6}
    model |= {"experts": 32, "expert_hidden": 4096}
    chosen = layout(4, model=model, tensor_parallel=1, pipeline_parallel=4, interleave=2)
    assert memory_bytes(chosen)["weights"] > 2 * 32 * 3 * 1024 * 4096


def test_a_job_says_that_it_recomputes_unasked():
    keys = {"kind": "training", "tensor_parallel": 2, "pipeline_parallel": 1}
    (job,) = jobs(star(2), keys)
    # 64 GB of state, and 0.570 GB for each layer that is kept and for the one in work; 0.034 for each other.
    assert job.resolved["recompute"] == 6 / 32
    assert "recomputes 6 of a stage's 32 layers" in job.warnings()[0]


@pytest.mark.parametrize(
    ("gpus", "keys"),
    [
        (
            8192,
            LLAMA
            | {"data_parallel": 64, "sharded_optimiser": False, "recompute": False, "micro_batches": 12},
        ),
        (128, {"model": "llama-3.1-405b", "tensor_parallel": 8, "pipeline_parallel": 4}),
        (16, {"model": "llama-3.1-70b", "tensor_parallel": 4}),
        (16, {"model": "llama-3.1-70b", "pipeline_parallel": 4, "interleave": 2, "sharded_optimiser": True}),
        (8, {"model": "mixtral-8x7b"}),
        (8, {"model": "llama-3.1-405b"}),
        (32, {"model": "llama-3.1-405b", "tensor_parallel": 8, "pipeline_parallel": 2}),
        (64, {"model": "deepseek-v3", "expert_parallel": 16}),
        (64, {"model": "deepseek-v3", "tensor_parallel": 2, "pipeline_parallel": 16}),
    ],
)
def test_every_piece_of_advice_works_and_keeps_what_is_written(gpus, keys):
    text = advice(gpus, **keys)
    switches = re.search(r"it would fit with (.*)", text)
    for choice in switches[1].split(", or with ") if switches else ():
        added = dict.fromkeys(re.findall(r"`(\w+): true`", choice), True)
        assert not added.keys() & keys.keys()
        layout(gpus, **keys, **added)
    larger = re.findall(r"\. (?:It|With ([^.]*), it) needs ([\d,]+) GPUs, as ([^.]*)", text)
    for choice, number, named in larger:
        count, added = int(number.replace(",", "")), dict.fromkeys(re.findall(r"`(\w+): true`", choice), True)
        assert layout(count, **keys, **added).gpus == count
        for kind, degree in re.findall(r"(tensor|pipeline|data) (\d+)", named):
            assert keys.get(f"{kind}_parallel", int(degree)) == int(degree)
        advice(count - 1, **keys, **added)
    assert switches or larger


def test_advice_names_the_written_degrees_that_no_number_of_gpus_can_help():
    text = advice(64, model="llama-3.1-405b", tensor_parallel=2, pipeline_parallel=2, data_parallel=2)
    assert text.endswith("enough with `tensor_parallel: 2`, `pipeline_parallel: 2`, `data_parallel: 2`")


def test_a_mixture_spreads_its_experts_by_default():
    assert layout(64, model="mixtral-8x7b").expert == 8
    assert layout(2048, model="deepseek-v3").expert == 64
    own = layout(16, model={"parameters": "1B", "experts": 4})
    assert own.expert == 4 and own.shape.layers * 4 * own.shape.expert_parameters == approx(
        32e9 / 36, rel=1e-3
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expert_parallel": 2}, "expert_parallel: the model has no experts"),
        ({"model": "mixtral-8x7b", "expert_parallel": 3}, "divide the model's 8 experts"),
        ({"model": "mixtral-8x7b", "expert_parallel": 4, "data_parallel": 6}, "divide the 6 replicas"),
        ({"model": "deepseek-v3", "expert_parallel": 16}, "expert_parallel: .* needs 16 GPUs, and it has 8"),
        ({"model": "mixtral-8x7b", "expert_skew": 5}, "expert_skew: it must be at most 4"),
        ({"context_parallel": 16}, "context_parallel: .* needs 16 GPUs"),
        ({"interleave": 2, "pipeline_parallel": 1}, "interleave: it needs a pipeline"),
        ({"interleave": 9, "pipeline_parallel": 4}, "interleave: it must be at most 8"),
        ({"interleave": 2, "pipeline_parallel": 4, "micro_batches": 6}, "micro_batches: .* multiple"),
        ({"fsdp": True, "algorithm": "tree"}, "algorithm: with FSDP"),
        ({"recompute": "full"}, "recompute: expected true, false or a share"),
        ({"gpu": "a100", "precision": "fp8"}, "precision: an a100 has no FP8"),
        ({"model": {"parameters": "1B", "active_experts": 2}}, "active_experts: it needs `experts`"),
        ({"model": {"parameters": "1B", "experts": 2, "active_experts": 3}}, "only 2 experts"),
        (
            {
                "model": {
                    "parameters": "7B",
                    "layers": 32,
                    "hidden": 4096,
                    "experts": 8,
                    "expert_hidden": 14336,
                }
            },
            "parameters: it must count all experts, and they alone have 45,097,156,608",
        ),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        jobs(star(8), {"kind": "training", **keys})
