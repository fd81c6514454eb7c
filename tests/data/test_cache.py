import numpy as np
import pytest

from fedlabelnoise.data.cache import Cache
from fedlabelnoise.experiment import user_data
from tests.user_files import animals, content, load, write_csv


@pytest.mark.long
@pytest.mark.parametrize(
    "damage", [lambda f: f.unlink(), lambda f: f.write_bytes(f.read_bytes()[:9])]
)
def test_a_table_whose_cache_has_lost_anything_is_read_again(tmp_path, monkeypatch, damage):
    rows = [row | {"client": n % 4} for n, row in enumerate(animals(12))]
    path, keys = write_csv(tmp_path / "train.csv", rows), {"cache-dir": tmp_path / "cache"}
    direct = load(path)
    monkeypatch.setattr(user_data, "LARGE_TABLE_BYTES", 0)
    load(path, **keys)
    files = list(tmp_path.glob("cache/entry-*/*"))
    assert len(files) > 4
    for file in files:
        damage(file)
        again = load(path, **keys)
        assert content(again) == content(direct)
        assert again.train.owners.tolist() == [0, 1, 2, 3] * 3


def test_a_whole_entry_is_made_once(tmp_path):
    made = []

    def blocks():
        made.append(1)
        return [np.arange(2), np.arange(2, 5)]

    for _ in range(2):
        assert Cache(tmp_path).array("key", 5, blocks).tolist() == [0, 1, 2, 3, 4]
    assert len(made) == 1
