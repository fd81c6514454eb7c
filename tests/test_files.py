import os

import pytest

from fedlabelnoise.files import write_csv


@pytest.mark.parametrize(("durable", "expected"), [(True, ["old", "new\n"]), (False, [])])
def test_a_durable_file_is_synced_before_it_replaces_the_old_one_and_its_folder_after(
    tmp_path, monkeypatch, durable, expected
):
    (path := tmp_path / "list.csv").write_text("old")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(path.read_text()))
    write_csv(path, [["new"]], durable=durable)
    assert (seen, path.read_text()) == (expected, "new\n")
