"""Columns that are now understood otherwise must not cut old runs and label lists off."""

import pytest
import yaml

import fedlabelnoise
from fedlabelnoise.data.schema_file import read_schema
from tests.support import products
from tests.user_files import animals, files, load, write_csv

AS_DERIVED_THEN = """classes: [cat, dog, owl]
columns:
  weight: {type: number, center: 10.0, scale: 8.2}
  height: {type: number, center: 1.7, scale: 2.5}
  ward: {type: category, values: [62 kg, 70 kg]}
"""


def test_rows_have_the_checks_that_the_release_gave_them(tmp_path):
    (tmp_path / "train.csv").write_text(
        "id,share,mass,seen,gene,code,label\n"
        "a,12%,62 kg,25.12.2024,Aa,-999,x\nb,7%,70 kg,2024-01-02,aa,1.5,y\n"
    )
    assert load(tmp_path).train.checks.tolist() == [5501085520795717573, 12208992442791422589]


@pytest.mark.long
def test_a_run_goes_on_with_the_schema_that_was_derived_for_it(run, tmp_path):
    rows = [row | {"ward": ("62 kg", "70 kg")[n % 2]} for n, row in enumerate(animals())]
    (schema := tmp_path / "then.yaml").write_text(AS_DERIVED_THEN)
    keys = files(write_csv(tmp_path / "data/train.csv", rows), schema=schema)
    assert load(tmp_path / "data").task.schema != read_schema(schema)
    config = run(**keys).folder / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"schema": ""}))
    fedlabelnoise.resume(config.parent, rounds=4, progress=False)
    moved = config.parent.rename(tmp_path / "moved")
    fedlabelnoise.resume(moved, rounds=5, progress=False)
    assert products(moved) == products(run(**keys, rounds=5, warmup_rounds=1).folder)
