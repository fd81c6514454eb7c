# A plug-in against three methods, on digits. Run it from the repository's root.
base:
  partition: classes
grid:
  method: [fedavg, fedknn, consensus, "examples/plug-in/unlikely.py:unlikely"]
  labels:
    symmetric 0.5: {noise: symmetric, noise-rate: 0.5}
    pairflip 0.3: {noise: pairflip, noise-rate: 0.3}
  seed: [0, 1]
per-method:
  fedknn: {knn-k: 15}
reduced:
  base: {rounds: 3, local-epochs: 1}
  grid: {seed: [0]}
