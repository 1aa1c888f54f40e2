version: 1
description: A step of Llama 3.1 8B with FSDP in FP8, on servers of eight H200s that each have a 400G NIC.
topology: {kind: rail, servers: 4}
workload:
  - name: step
    kind: training
    model: llama-3.1-8b
    gpu: h200
    precision: fp8
    fsdp: true
    tensor_parallel: 1
    pipeline_parallel: 1
    micro_batches: 1
    micro_batch_size: 2
variants:
  32-gpus: {topology.servers: 4}
  64-gpus: {topology.servers: 8}
