# Whether the vote lowers `risk_gap`, in Table 4's setting. The paper does not give its number of peers.
base:
  dataset: mnist
  partition: dirichlet
  noise: pairflip
  noise-rate: 0.3
  noise-spread: dirichlet
  noise-support: all
  true-losses: true
  rounds: 300
  correction-round: 150
  local-epochs: 3
  batch-size: 50
  lr: 0.01
  momentum: 0
  weight-decay: 0.001
grid:
  method: [gossip-avg, dflmv]
  clients: [5, 10, 20]
reduced:
  base: {train-samples: 20000, rounds: 12, correction-round: 6, local-epochs: 1, batch-size: 25, momentum: 0.9, weight-decay: 0, eval-every: 0}
