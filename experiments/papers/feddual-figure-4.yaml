# The F1 of each client's flags, when all clients train in every round.
base:
  dataset: cifar10
  partition: classes
  noise-rate: 0.5
  clients: 100
  fraction: 1
  rounds: 200
  local-epochs: 5
  batch-size: 32
  lr: 0.01
  options: weighted=false  # the paper counts the neighbours' labels
grid:
  method: [pcores, pknn, fedcores, fedtwin-cores, fedknn, fedtwin-knn, fedknn-pretrain]
reduced:  # its stored figures were measured with weighted votes
  base: {model: resnet18.a1_in1k, augment: none, rounds: 12, local-epochs: 1, options: weighted=true}
