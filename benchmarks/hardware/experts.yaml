version: 1
description: DeepEP's low-latency dispatch and combine on H800s, with 128 tokens a GPU that each go to 8 experts.
topology: {kind: rail, servers: 1, host_rate: 400Gbps, server: {gpus: 8, rate: 1280Gbps}}  # 160 GB/s of NVLink
switch: {balance: spray}  # for InfiniBand's adaptive routing
nic: {congestion_control: none}  # DeepEP's authors leave it off
workload:
  # A token is 7,168 bytes of FP8, 224 of scales and 16 of header. These kernels send straight to every peer.
  - {name: dispatch, kind: collective, op: all-to-all, size: 7585792, launch: 33us, pxn: false}
  # It comes back as 7,168 values of BF16.
  - {name: combine, kind: collective, op: all-to-all, size: 14680064, launch: 33us, pxn: false, start: 1ms}
variants:
  8-gpus: {topology.servers: 1}
  16-gpus: {topology.servers: 2}
  32-gpus: {topology.servers: 4}
  64-gpus: {topology.servers: 8}
  128-gpus: {topology.servers: 16}
  256-gpus: {topology.servers: 32}
