# FedAvg's accuracy under noise, and its loss on right and on wrong labels.
base:
  dataset: cifar10
  method: fedavg
  true-losses: true
  partition: classes
  clients: 100
  fraction: 0.1
  rounds: 200
  local-epochs: 5
  batch-size: 32
  lr: 0.01
grid:
  classes-per-client: [10, 5, 2]
  noise-rate: [0, 0.2, 0.5, 0.8]
reduced:
  base: {model: resnet18.a1_in1k, augment: none, rounds: 60, local-epochs: 1}
