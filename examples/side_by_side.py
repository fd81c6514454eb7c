"""Train FedAvg and FedKNN on the same digits, half of them labelled wrongly, and compare."""

import csv

import fedlabelnoise

METHODS = ("fedavg", "fedknn")
FIGURES = {
    "accuracy_last_10": "Test accuracy, last ten rounds",
    "recall_wrong": "Wrong labels found",
    "label_accuracy": "Labels right if suggestions are taken",
}

# Each of the ten clients holds five of the ten digits.
results = [fedlabelnoise.run(method=m, partition="classes", noise_rate=0.5) for m in METHODS]

print(f"\n{'':<40}" + "".join(f"{method:>9}" for method in METHODS))
for key, title in FIGURES.items():
    print(f"{title:<40}" + "".join(f"{result.summary[key]:>9.1%}" for result in results))

labels = results[-1].folder / "labels" / "0.csv"
print(f"\nThe labels that client 0 should check first, from {labels}:")
with labels.open(newline="") as file:
    for row in list(csv.DictReader(file))[:5]:
        print(
            f"  sample {row['id']:>4} is labelled {row['given']}; it looks like {row['suggested']}"
        )
