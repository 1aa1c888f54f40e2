version: 1
description: NCCL's ring all-reduce on two servers of eight A100s, each server with 16 NICs of 100G.
topology: {kind: rail, servers: 2, host_rate: 100Gbps, homes: 2, server: {gpus: 8, rate: 2400Gbps}}  # 300 GB/s of NVLink
workload:
  - {name: all-reduce, kind: collective, algorithm: ring, size: 1GiB, launch: 33us}
variants:
  1GiB: {workload.all-reduce.size: 1GiB}
  2GiB: {workload.all-reduce.size: 2GiB}
  4GiB: {workload.all-reduce.size: 4GiB}
  8GiB: {workload.all-reduce.size: 8GiB}
