# Accuracy as clients hold fewer classes, so that their noise differs more.
base:
  dataset: cifar10
  partition: classes
  noise-rate: 0.2
  clients: 100
  fraction: 0.1
  rounds: 200
  local-epochs: 5
  batch-size: 32
  lr: 0.01
  options: weighted=false  # the paper counts the neighbours' labels
grid:
  method: [fedavg, fedcores, fedtwin-cores, fedknn, fedtwin-knn, fedknn-pretrain]
  classes-per-client: [10, 5, 2]
reduced:  # its stored figures were measured with weighted votes
  base: {model: resnet18.a1_in1k, augment: none, rounds: 60, local-epochs: 1, options: weighted=true}
