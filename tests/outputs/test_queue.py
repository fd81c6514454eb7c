import pytest

import fedlabelnoise
from fedlabelnoise import InputError
from tests.support import label_rows
from tests.user_files import animals, files, read_csv, table_folder, write_csv


def test_the_queue_holds_every_clients_list_most_suspect_first(run):
    folder = run(train_samples=200).folder
    queue = read_csv(folder / "queue.csv")
    scores = [float(row["score"]) for row in queue]
    assert scores == sorted(scores, reverse=True)
    for client in "0123":
        own = {row["id"]: row for row in queue if row["client"] == client}
        assert own == {row["id"]: row | {"client": client} for row in label_rows(folder, client)}


def test_the_clients_come_worst_first_with_their_counts(run):
    folder = run(train_samples=200, noise_spread="dirichlet").folder
    clients = read_csv(folder / "clients.csv")
    assert list(clients[0]) == ["client", "samples", "flagged", "estimated_noise_rate"]
    rates = [float(row["estimated_noise_rate"]) for row in clients]
    assert rates == sorted(rates, reverse=True)
    for row in clients:
        flags = [int(line["flagged"]) for line in label_rows(folder, row["client"])]
        assert (int(row["samples"]), int(row["flagged"])) == (len(flags), sum(flags))


def test_a_clients_name_stays_text(run, tmp_path):
    rows = [row | {"client": ("=1+1", "Zoë")[n % 2]} for n, row in enumerate(animals())]
    folder = run(**files(table_folder(tmp_path / "data", rows))).folder
    for name in ("queue.csv", "clients.csv"):
        assert {row["client"] for row in read_csv(folder / name)} == {"'=1+1", "Zoë"}


@pytest.mark.long
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_reviewed_queue_is_never_replaced(run, separator):
    folder = run(train_samples=100).folder
    fedlabelnoise.resume(folder, rounds=4, progress=False)
    first, *rest = read_csv(folder / "queue.csv")
    write_csv(folder / "queue.csv", [first | {"reviewed": "3"}, *rest], delimiter=separator)
    with pytest.raises(InputError, match=r"queue\.csv has been reviewed"):
        fedlabelnoise.resume(folder, rounds=5, progress=False)
