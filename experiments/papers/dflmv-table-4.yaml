# Skewed data, and wrong labels that are spread unevenly.
base:
  partition: dirichlet
  noise-spread: dirichlet
  noise-support: all
  clients: 10
  local-epochs: 3
  augment: none
  eval-every: 25
grid:
  data:
    MNIST: {dataset: mnist, correction-round: 150, rounds: 300, batch-size: 50, lr: 0.01, momentum: 0, weight-decay: 0.001}
    Fashion-MNIST: {dataset: fashion-mnist, correction-round: 200, rounds: 300, batch-size: 50, lr: 0.01, momentum: 0, weight-decay: 0.001}
    CIFAR-10: {dataset: cifar10, model: cifar-cnn, correction-round: 200, rounds: 400, batch-size: 32, lr: 0.001, weight-decay: 0.0005}
  method:  # section 5.1 has PENS hear all peers, to be fair to DFLMV
    fedavg: {method: gossip-avg, topology: complete}  # the same average, but local models are scored too
    pens: {method: pens, topology: complete}
    dflmv: {method: dflmv, topology: complete}
    consensus: {method: consensus, topology: complete}
  labels:
    clean: {noise: none}
    symmetric 0.1: {noise: symmetric, noise-rate: 0.1}
    symmetric 0.3: {noise: symmetric, noise-rate: 0.3}
    symmetric 0.5: {noise: symmetric, noise-rate: 0.5}
    pairflip 0.1: {noise: pairflip, noise-rate: 0.1}
    pairflip 0.3: {noise: pairflip, noise-rate: 0.3}
    pairflip 0.5: {noise: pairflip, noise-rate: 0.5}
    asymmetric 0.1: {noise: asymmetric, noise-rate: 0.1}
    asymmetric 0.3: {noise: asymmetric, noise-rate: 0.3}
    asymmetric 0.5: {noise: asymmetric, noise-rate: 0.5}
reduced:
  base: {model: mnist-cnn, train-samples: 20000, rounds: 12, correction-round: 6, local-epochs: 1, batch-size: 25, eval-every: 0}
  grid:
    data:
      MNIST: {dataset: mnist}
      Fashion-MNIST: {dataset: fashion-mnist}
    method: [fedavg, pens, dflmv]
    labels:
      symmetric 0.5: {noise: symmetric, noise-rate: 0.5}
      pairflip 0.3: {noise: pairflip, noise-rate: 0.3}
      asymmetric 0.3: {noise: asymmetric, noise-rate: 0.3}
