# Real wrong labels, on skewed data.
base:
  partition: dirichlet
  lr: 0.001
  weight-decay: 0.0005
  clients: 10
  local-epochs: 3
  augment: none
grid:
  method: [fedavg, pens, dflmv]
  data:
    CIFAR-10N: {dataset: cifar10n, batch-size: 16, rounds: 400, correction-round: 200}
    CIFAR-100N: {dataset: cifar100n, batch-size: 16, rounds: 400, correction-round: 200}
    Clothing1M: {dataset: clothing1m, batch-size: 10, rounds: 200, correction-round: 100}
    ANIMAL-10N: {dataset: animal10n, batch-size: 16, rounds: 200, correction-round: 100}
reduced:
  base: {model: resnet18.a1_in1k, rounds: 20, correction-round: 10, local-epochs: 1, lr: 0.01}
  grid:
    data:
      CIFAR-10N: {dataset: cifar10n}
