version: 1
description: One step of Llama 3.1 405B on 16,384 GPUs, in servers of eight on a rail-optimised fabric of three tiers.
topology: {kind: rail, servers: 2048}
switch: {balance: dmodk}  # under ECMP, the messages between stages collide and have to be played
workload:
  - name: step
    kind: training
    model: llama-3.1-405b
    sharded_optimiser: true  # as it was trained
    tensor_parallel: 8
    pipeline_parallel: 16
    data_parallel: 128
    micro_batches: 16
