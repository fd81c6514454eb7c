# CIFAR-10, with label noise that is alike or differs between clients.
base:
  dataset: cifar10
  clients: 100
  fraction: 0.1
  rounds: 200
  local-epochs: 5
  batch-size: 32
  lr: 0.01
  options: weighted=false  # the paper counts the neighbours' labels
grid:
  noise-order: [andc, dcan]
  split:
    homogeneous: {partition: iid}
    heterogeneous: {partition: classes, classes-per-client: 5}
  method: [fedavg, fedcoravg, fedprox, pcores, pknn, fedcores, fedtwin-cores, fedknn, fedtwin-knn, fedknn-pretrain]
  labels:
    clean: {noise: none}
    symmetric 0.2: {noise: symmetric, noise-rate: 0.2}
    symmetric 0.5: {noise: symmetric, noise-rate: 0.5}
    pairflip 0.2: {noise: pairflip, noise-rate: 0.2}
    pairflip 0.4: {noise: pairflip, noise-rate: 0.4}
reduced:  # its stored figures were measured with weighted votes
  base: {model: resnet18.a1_in1k, augment: none, rounds: 60, local-epochs: 1, options: weighted=true}
  grid: {noise-order: [dcan]}
