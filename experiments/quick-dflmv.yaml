# DFLMV's setting of non-IID data and non-IID noise, cut to 12 rounds. Add data-dir.
method: dflmv
dataset: mnist
model: mnist-cnn
clients: 10
neighbors: 4
partition: dirichlet
alpha: 1.5
noise: pairflip
noise-rate: 0.3
noise-spread: dirichlet
rounds: 12
correction-round: 6
local-epochs: 1
batch-size: 50
lr: 0.01
momentum: 0.9
