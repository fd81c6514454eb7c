# FedDual's MNIST setting, cut to one local epoch and 60 rounds. Add data-dir.
method: fedknn
dataset: mnist
model: mnist-cnn
clients: 100
fraction: 0.1
partition: classes
classes-per-client: 5
noise: symmetric
noise-rate: 0.5
noise-order: dcan
noise-support: local
rounds: 60
warmup-rounds: 10
local-epochs: 1
batch-size: 32
lr: 0.01
momentum: 0.9
