"""Train FedAvg and the default method on the same digits, half of them labelled wrongly."""

import csv

import fedlabelnoise

METHODS = ("fedavg", "consensus")
FIGURES = {
    "accuracy_last_10": "Test accuracy, last ten rounds",
    "recall_wrong": "Wrong labels found",
    "label_accuracy": "Labels right if suggestions are taken",
}

# Each of the ten clients holds five of the ten digits.
results = [fedlabelnoise.run(method=m, partition="classes", noise_rate=0.5) for m in METHODS]

print(f"\n{'':<40}" + "".join(f"{method:>11}" for method in METHODS))
for key, title in FIGURES.items():
    print(f"{title:<40}" + "".join(f"{result.summary[key]:>11.1%}" for result in results))

own = results[-1].summary["per_client"]["0"]
print(
    f"\nClient 0 estimates that {own['estimated_noise_rate']:.0%} of its labels are wrong. "
    f"Really {own['noise_rate']:.0%} are."
)

labels = results[-1].folder / "labels" / "0.csv"
print(f"Those that it should check first, from {labels}:")
with labels.open(newline="") as file:
    for row in list(csv.DictReader(file))[:5]:
        print(
            f"  sample {row['id']:>4} is labelled {row['given']}; it looks like {row['suggested']}"
        )
