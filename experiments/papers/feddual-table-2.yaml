# CIFAR-100 and MNIST, with label noise that differs between clients.
base:
  partition: classes
  clients: 100
  fraction: 0.1
  rounds: 200
  local-epochs: 5
  batch-size: 32
  lr: 0.01
  eval-from: 191
  options: weighted=false  # the paper counts the neighbours' labels
grid:
  data:
    CIFAR-100: {dataset: cifar100, classes-per-client: 50}
    MNIST: {dataset: mnist, classes-per-client: 5}
  method: [fedavg, fedcoravg, fedprox, pcores, pknn, fedcores, fedtwin-cores, fedknn, fedtwin-knn, fedknn-pretrain, consensus]
  labels:
    clean: {noise: none}
    symmetric 0.2: {noise: symmetric, noise-rate: 0.2}
    symmetric 0.5: {noise: symmetric, noise-rate: 0.5}
    pairflip 0.2: {noise: pairflip, noise-rate: 0.2}
    pairflip 0.4: {noise: pairflip, noise-rate: 0.4}
reduced:  # its stored figures were measured with weighted votes
  base: {rounds: 60, local-epochs: 1, eval-from: 51, options: weighted=true}
  grid:
    data:
      MNIST: {dataset: mnist, classes-per-client: 5}
    method: [fedavg, fedcoravg, fedprox, pcores, pknn, fedcores, fedtwin-cores, fedknn, fedtwin-knn, fedknn-pretrain]
