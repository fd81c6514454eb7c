# The tables of docs/results.md, for measure.py. A cell's keys override the group's file.
# `trainer` is fixed because the batched one rounds differently, which moves accuracies a little.
feddual:
  file: quick-feddual.yaml
  keys: trainer=one-by-one
  figures: f1_wrong f1_clean label_accuracy
  cells:
    - method=fedavg
    - method=pknn
    - method=pcores
    - method=fedknn-pretrain
    - method=fedknn
    - method=fedcores
    - method=fedtwin-knn
    - method=fedtwin-cores

clean:
  file: quick-feddual.yaml
  keys: noise=none trainer=one-by-one
  figures: flagged
  cells: [method=fedknn, method=fedcores]

dflmv:
  file: quick-dflmv.yaml
  keys: eval-every=0 trainer=one-by-one
  figures: accuracy_before_merge accuracy label_accuracy vote_voter_accuracy vote_error vote_bound
  cells:
    - method=gossip-avg
    - method=dflmv
    - method=dflmv offline-rate=0.3 message-loss=0.1
    - method=dflmv noise=symmetric noise-rate=0.5

vote:  # with --seeds 0 1 2
  file: quick-dflmv.yaml
  keys: eval-every=0 trainer=one-by-one
  figures: accuracy_before_merge accuracy label_accuracy
  cells: [method=gossip-avg, method=dflmv]

readings:  # from the checkout's root
  file: quick-feddual.yaml
  keys: eval-from=51 trainer=one-by-one
  figures: accuracy_last_10
  cells:
    - method=fedknn options=weighted=false
    - method=experiments/papers/in_batch.py:fedknn
    - method=fedknn options=weighted=false warmup-rounds=0
    - method=fedcores options=beta=0
    - method=pcores options=beta=2
    - method=fedcoravg warmup-rounds=0

literal:  # FedDual's Table 2 at full length, as literally as we can read the paper
  file: quick-feddual.yaml
  keys: rounds=200 local-epochs=5 momentum=0 warmup-rounds=0 eval-from=191 trainer=one-by-one
  figures: accuracy_last_10
  cells:
    - method=fedavg
    - method=fedcoravg
    - method=experiments/papers/in_batch.py:fedknn
    - method=fedcores options=beta=0
    - method=pcores

voters:  # with --seeds 0 1 2
  file: quick-dflmv.yaml
  keys: eval-every=0 trainer=one-by-one
  figures: accuracy_before_merge label_accuracy
  cells:
    - method=dflmv clients=4 topology=complete
    - method=dflmv topology=ring
    - method=dflmv clients=20

variants:
  file: quick-dflmv.yaml
  keys: eval-every=0 trainer=one-by-one
  figures: accuracy_before_merge accuracy label_accuracy
  cells:
    - method=pens
    - method=pens-select
    - method=cflmv
    - method=dflmv correction-round=auto
    - method=dflmv timing=async speed-spread=2
    - method=gossip-avg noise=symmetric noise-rate=0.5

# Both sizes give a peer 600 samples.
scaling:
  file: quick-dflmv.yaml
  keys: method=gossip-avg partition=iid noise=none rounds=30 eval-every=0 trainer=one-by-one
  figures: round_seconds gb_by_a_third gb_by_two_thirds gb_before_closing
  cells: [clients=10 train-samples=6000, clients=100]

cifar10n:
  file: cifar10n-files.yaml
  keys: trainer=one-by-one
  figures: accuracy_last_10 f1_wrong label_accuracy
  cells: [method=fedavg, method=fedknn, method=fedavg local-epochs=1 lr=0.01]

milder:
  file: cifar10n-files.yaml
  keys: trainer=one-by-one
  figures: accuracy_last_10 f1_wrong
  cells:
    - method=fedknn label-column=random1
    - method=consensus label-column=random1
    - method=fedknn label-column=aggregate
    - method=consensus label-column=aggregate

large:
  file: large-table.yaml
  figures: f1_wrong round_seconds gb
  cells: [method=fedknn]

cost:
  file: quick-feddual.yaml
  keys: local-epochs=5 rounds=8 warmup-rounds=0 eval-every=0
  figures: round_seconds
  cells: [method=fedavg, method=consensus]
