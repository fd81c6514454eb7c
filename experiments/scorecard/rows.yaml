# The rows of the scorecard in docs/results.md. `file` is under experiments/, `data` names a folder of data.py,
# and `keys` override the file. Rows with the same `truth` have the same partitions and true labels.
# Co-teaching is told the real noise rate: `forget`, where that is not `noise-rate`.
"1": {title: "MNIST, symmetric 0.5", file: quick-feddual.yaml, data: mnist, truth: "2"}
"2": {title: "MNIST, clean", file: quick-feddual.yaml, data: mnist, keys: {noise: none}, clean: true}
"3":
  title: Fashion-MNIST, pairflip 0.4
  file: quick-feddual.yaml
  data: fashion
  keys: {dataset: fashion-mnist, noise: pairflip, noise-rate: 0.4}
"4":
  title: Fashion-MNIST, instance 0.3
  file: quick-feddual.yaml
  data: fashion
  keys: {dataset: fashion-mnist, noise: instance, noise-rate: 0.3}
  truth: "3"
"5":
  title: Fashion-MNIST, no clean client
  file: quick-feddual.yaml
  data: fashion
  keys:
    dataset: fashion-mnist
    partition: iid
    noise-spread: some-clients
    noisy-clients: 1
    noise-support: all
  forget: 0.675
"6":
  title: CIFAR-10N worst
  file: cifar10n-files.yaml
  data: cifar10n
  keys: {partition: dirichlet, alpha: 1.5}
  forget: 0.4
"7":
  title: Gossip, Fashion-MNIST, pairflip 0.3
  file: quick-dflmv.yaml
  data: fashion
  keys: {dataset: fashion-mnist, topology: random, eval-every: 0}
"8": {title: "Digits, symmetric 0.4", keys: {partition: classes, noise-rate: 0.4}}
"9":
  title: 3% shirts, symmetric 0.1
  data: shirts
  keys: &shirts {dataset: files, model: mlp, clients: 10, local-epochs: 1, rounds: 20, noise-rate: 0.1}
  truth: "10"
"10": {title: "3% shirts, clean", data: shirts, keys: {<<: *shirts, noise: none, noise-rate: 0}, clean: true}

# Further settings, with fewer rivals.
a: {title: "Digits, symmetric 0.2", extra: true, keys: {partition: dirichlet, noise-rate: 0.2}}
b: {title: "Digits, symmetric 0.7", extra: true, keys: {partition: iid, noise-rate: 0.7}}
c: {title: "Digits, pairflip 0.3", extra: true, keys: {noise: pairflip, noise-rate: 0.3}}
d: {title: "Iris, symmetric 0.3", extra: true, data: iris, keys: &table {dataset: files, noise-rate: 0.3}}
e: {title: "Diabetes, symmetric 0.2", extra: true, data: diabetes, keys: {dataset: files, noise-rate: 0.2}}
f: {title: "Generated table, pairflip 0.25", extra: true, data: generated, keys: {dataset: files, noise: pairflip, noise-rate: 0.25}}
g: {title: "Generated table, clean", extra: true, data: generated, keys: {dataset: files}}
h: {title: "Wine, symmetric 0.3", extra: true, data: wine, keys: *table}
i: {title: "Breast cancer, symmetric 0.3", extra: true, data: cancer, keys: *table}
j: {title: "Breast cancer, clean", extra: true, data: cancer, keys: {dataset: files}}
