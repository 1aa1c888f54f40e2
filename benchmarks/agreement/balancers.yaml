version: 1
description: The settings of conweave-ns3's lossless runs, on half of its leaf-spine fabric.
# There a full packet and its ACK take 87 ns of a 100G link. closlab's have more overhead, and take as long at this rate.
topology: {kind: leaf-spine, leaves: 8, spines: 4, hosts_per_leaf: 8, host_rate: 107.4Gbps, delay: 1us}
switch: {buffer: 9MiB, alpha: 0.0625, flow_control: pfc, ecn: {kmin: 100KB, kmax: 400KB, pmax: 0.2}}
nic: {mtu: 1000, ack_every: 1, congestion_control: {kind: dcqcn, preset: ns3}, recovery: go-back-n, nak_interval: 4us, timeout: 4ms}
