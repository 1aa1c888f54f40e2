version: 1
description: What does it cost to spread a mixture of experts beyond a server, and to load its experts unevenly?
topology: {kind: leaf-spine, leaves: 4, spines: 4, hosts_per_leaf: 4, host_rate: 400Gbps, server: {gpus: 4}}
switch: {balance: spray}
workload:
  - name: mixture
    kind: training
    model: {parameters: 59M, layers: 2, hidden: 1024, sequence: 1024, experts: 16, active_experts: 2, expert_hidden: 512}
    gpu: {tflops: 100}
    micro_batches: 2
    expert_parallel: 16
    expert_skew: 1
variants:
  in-server: {workload.mixture.expert_parallel: 4}
  across: {}
  skewed: {workload.mixture.expert_skew: 3}
  ecmp: {switch.balance: ecmp}
