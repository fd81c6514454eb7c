"""Labels that are tags, numbers or grades, from the audit to the corrected copy and the model."""

import html
import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, mean_absolute_error

import fedlabelnoise
from fedlabelnoise import InputError
from fedlabelnoise.auditing import recipe
from fedlabelnoise.auditing.kinds import remedy
from fedlabelnoise.core.numbers import Numbers, Scale
from fedlabelnoise.data.schema_file import as_yaml
from fedlabelnoise.results.review.session import Choice, Choices
from tests.deployment.conftest import stage as stage
from tests.other_labels import GRADES, TAGS, WRONG, fruit, labelled
from tests.results.review.reviewing import audit, serving, session_of, type_into
from tests.results.review.tabs import Tab
from tests.results.review.tabs import browser as browser
from tests.user_files import read_csv, write_csv

pytestmark = pytest.mark.long

KINDS = ("tags", "number", "grade")
SPOILT = [f"0-{row}" for row in range(WRONG)]


@pytest.fixture(scope="module", params=KINDS)
def audited(request, tmp_path_factory):
    """The kind, a folder with the data and its audit, and the true labels."""
    root, kind = tmp_path_factory.mktemp(request.param), request.param
    rows, true = labelled(kind)
    write_csv(root / "data/train.csv", rows)
    write_csv(root / "data/test.csv", labelled(kind, 80, seed=1, wrong=1)[0])
    fedlabelnoise.audit(root / "data", out=root / "run", progress=False)
    return kind, root, true


def copy_of(audited, tmp_path):
    return shutil.copytree(audited[1] / "run", tmp_path / "run")


def test_the_wrong_labels_are_flagged_with_a_reason_and_the_right_suggestion(audited):
    kind, root, true = audited
    result = fedlabelnoise.RunResult.read(root / "run")

    top, flagged = result.queue[:WRONG], result.queue.query("flagged")

    assert result.summary["label_kind"] == kind
    assert sorted(top["id"]) == SPOILT
    assert len(flagged) in (WRONG - 1, WRONG)
    assert flagged["suggested"].tolist() == [true[SPOILT.index(id)] for id in flagged["id"]]
    reason = {
        "tags": "(missing|extra): large",
        "number": ".*10 times too large",
        "grade": "2 steps.*",
    }
    assert flagged["reason"].str.fullmatch(reason[kind]).all()
    report = html.unescape((root / "run/report.html").read_text())
    assert flagged["reason"].iloc[0] in report
    assert kind == "tags" or "It relies most on 'size'" in report  # each tag has its own column
    assert result.problems.query("kind == 'test-label'")["id"].tolist() == ["1-0"]


def test_the_model_predicts_checks_and_exports_as_it_was_measured(audited, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    kind, root, _ = audited
    test = pd.read_csv(root / "data/test.csv", dtype={"label": str})

    found = fedlabelnoise.predict(root / "run", root / "data/test.csv", check_labels=True)
    model = runtime.InferenceSession(fedlabelnoise.export(root / "run", tmp_path / "m.onnx"))

    assert np.flatnonzero(found.flagged).tolist() == [0]
    feed = {each.name: test[[each.name]].to_numpy(np.float32) for each in model.get_inputs()}
    (label, more), summary = (
        model.run(None, feed),
        json.loads((root / "run/summary.json").read_text()),
    )
    if kind == "number":
        frame, true = found.to_frame(), test["label"].astype(float)
        assert np.column_stack([label, more]) == pytest.approx(
            frame[["label", "low", "high"]], rel=1e-3
        )
        assert summary["absolute_error"] == pytest.approx(
            mean_absolute_error(true, label), rel=1e-3
        )
        assert np.median(abs(true - label)) < 1.2  # the prices' own noise gives 0.67
        assert 0.8 <= true.between(frame["low"], frame["high"]).mean() < 1
        return
    assert more == pytest.approx(found.probabilities, abs=1e-3)
    assert found.labels[1:] == test["label"][1:].tolist()
    if kind == "tags":
        true = [[tag in cell for tag in TAGS] for cell in test["label"]]
        assert summary["macro_f1"] == pytest.approx(f1_score(true, label, average="macro"))
    else:
        assert (found.classes, summary["absolute_error"]) == (GRADES, pytest.approx(2 / 80))


def test_reviews_from_a_list_reach_the_copy_and_the_next_run(audited, tmp_path):
    (_, root, true), folder = audited, copy_of(audited, tmp_path)
    type_into(folder / "queue.csv", {"0-0": true[0].upper(), "0-1": "?", "0-2": true[2]})

    fedlabelnoise.apply(folder, tmp_path / "fixed.csv", accept=0.5)
    again = fedlabelnoise.audit(
        root / "data", out=tmp_path / "again", reviewed_labels=folder, report=False, progress=False
    )

    given = read_csv(root / "data/train.csv")
    expected = [row | {"label": label} for row, label in zip(given, true, strict=True)]
    assert read_csv(tmp_path / "fixed.csv") == [expected[0], given[1], *expected[2:]]
    row = again.queue.set_index("id").loc["0-0"]
    assert (row["reviewed"], row["score"], row["flagged"]) == (true[0], 0, False)


def test_any_label_can_be_given_by_keyboard(audited, tmp_path, browser):
    kind, folder = audited[0], copy_of(audited, tmp_path)
    with serving(folder) as server:
        tab = Tab(browser, server.link)
        first, hint = int(tab.text(".facts .id")[2:]), tab.text(".hints")
        tab.press("a")
        second = int(tab.text(".facts .id")[2:])
        typed = {
            "tags": ["l", "a", "r", "Enter"],
            "number": [*"4x", "Enter", "Backspace", *",25"],
            "grade": [*"sev"],
        }
        tab.press("c", *typed[kind], "Enter")
        tab.page.wait_for_selector(f"#saved :text('0-{second}')")
        tab.page.close()

    reviewed = fedlabelnoise.RunResult.read(folder).queue.set_index("id")["reviewed"]
    chosen = {"tags": audited[2][second], "number": "4.25", "grade": "severe"}[kind]
    assert [reviewed[f"0-{row}"] for row in (first, second)] == [audited[2][first], chosen]
    assert hint
    assert tab.faults == []


def test_scores_follow_reviews_to_errors_that_the_audit_cannot_see(tmp_path):
    """Every sweet fruit's price is too high by the same amount, which looks like a true effect."""
    rows, _ = labelled("number", wrong=0)
    session = session_of(audit(write_csv(tmp_path / "rows.csv", rows), tmp_path / "run"))
    is_sweet, choices = np.array([row["sugar"] > 0 for row in rows]), []
    for row in range(60):
        label = session.label(f"{float(rows[row]['label']) - 6 * is_sweet[row]:g}")["label"]
        choices.append(Choice(row=row, state=label, seen=-1))

    session.decide(Choices(choices=choices))
    session.settled()

    later = pd.DataFrame(session.samples(range(60, 240))["samples"])
    assert np.mean((later["score"] > 0.5) == is_sweet[60:]) > 0.9
    suggested = Numbers(Scale()).values(later["suggested"].to_numpy())
    changes = suggested - [float(row["label"]) for row in rows[60:]]
    assert changes[later["score"] > 0.5] == pytest.approx(-6, abs=0.5)
    with pytest.raises(InputError, match="no such label"):
        session.decide(Choices(choices=[Choice(row=70, state=2**52 - 1, seen=-1)]))


@pytest.mark.parametrize(
    ("kind", "mended"),
    [
        ("number", lambda label: f"{float(label) - 6:g}"),
        ("tags", lambda label: "|".join(t for t in TAGS if t in label and t != "sweet") or "none"),
        ("grade", lambda label: GRADES[max(GRADES.index(label) - 1, 0)]),
    ],
)
def test_the_next_run_and_its_model_learn_an_error_that_follows_a_rule(tmp_path, kind, mended):
    rows, _ = labelled(kind, wrong=0)
    true = np.array([mended(row["label"]) if row["sugar"] > 0 else row["label"] for row in rows])
    data = write_csv(tmp_path / "rows.csv", rows)
    first = audit(data, tmp_path / "first")
    type_into(first / "queue.csv", {f"0-{row}": true[row] for row in range(80)})

    second = audit(data, tmp_path / "second", reviewed_labels=first)

    def errors(labels):
        if kind == "number":
            return np.abs(np.array(labels, float) - true.astype(float))[80:].mean()
        return np.mean((np.array(labels) != true)[80:])

    def suggestions(folder):
        queue = fedlabelnoise.RunResult.read(folder).queue.set_index("id")
        return queue["suggested"][[row["id"] for row in rows]]

    models = [errors(fedlabelnoise.predict(folder, data).labels) for folder in (first, second)]
    assert errors(suggestions(second)) < errors(suggestions(first)) / 3
    assert models[1] < models[0] * 0.7


@pytest.mark.parametrize("mixed_up", [0, 8])
def test_a_unit_is_named_only_if_it_recurs(tmp_path, mixed_up):
    """The first three weights are off by factors that some unit would explain."""
    rng = np.random.default_rng(0)
    size = rng.uniform(50, 90, 300)
    factors = np.ones(300)
    factors[: 3 + mixed_up] = 1.609, 3.281, 1 / 2.54, *[2.2046] * mixed_up
    weights = (size + rng.normal(size=300)) * factors

    folder = audit(pd.DataFrame({"size": size, "label": weights.round(1)}), tmp_path / "run")

    flagged = fedlabelnoise.RunResult.read(folder).queue.query("flagged")
    assert len(flagged) == 3 + mixed_up
    units = [reason for reason in flagged.get("reason", []) if "unit" in str(reason)]
    assert units == ["another unit, such as pounds for kilograms"] * mixed_up


@pytest.mark.parametrize("form", ["jsonl", "parquet", "columns"])
def test_tags_are_written_back_in_the_form_that_they_came_in(tmp_path, form):
    rows, labels = fruit(60, wrong=0)
    lists = [[tag for tag in TAGS[:2] if tag in cell] or ["sweet"] for cell in labels["tags"][0]]
    frame, keys = pd.DataFrame(rows).assign(label=lists), {}
    write = {
        "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda frame, path: frame.to_parquet(path),
        "columns": lambda frame, path: (
            frame.assign(**{tag: [int(tag in own) for own in frame["label"]] for tag in TAGS})
            .drop(columns="label")
            .to_excel(path, index=False)
        ),
    }[form]
    read = {"jsonl": lambda path: pd.read_json(path, lines=True), "parquet": pd.read_parquet}
    suffix, keys = ("xlsx", {"label_column": ",".join(TAGS)}) if form == "columns" else (form, {})
    data, fixed, expected = (tmp_path / f"{name}.{suffix}" for name in ("data", "fixed", "right"))
    write(frame, data)
    write(
        frame.assign(
            label=[[], ["ripe", "sweet"][:: -1 if lists[1] == ["sweet"] else 1], *lists[2:]]
        ),
        expected,
    )
    folder = audit(data, tmp_path / "run", **keys)
    type_into(folder / "queue.csv", {"0-0": "none", "0-1": "sweet, ripe"})

    fedlabelnoise.apply(folder, fixed)

    pd.testing.assert_frame_equal(
        *map(read.get(form, partial(pd.read_excel, engine="calamine")), (fixed, expected))
    )


@pytest.mark.parametrize(
    ("kind", "shift", "said"),
    [
        (
            "number",
            lambda label: f"{float(label) + 8:g}",
            r"gives numbers that are about [78].* above",
        ),
        ("number", lambda label: f"{float(label) * 2.20462:.1f}", r"gives .* about 2.2 times"),
        ("grade", lambda label: GRADES[min(GRADES.index(label) + 1, 3)], "grades higher"),
    ],
)
def test_a_site_that_is_off_is_named(tmp_path, kind, shift, said):
    rows, _ = labelled(kind, wrong=0)
    rows = [row | {"client": "abcdef"[n % 6]} for n, row in enumerate(rows)]
    rows = [row | {"label": shift(row["label"])} if row["client"] == "c" else row for row in rows]

    result = fedlabelnoise.RunResult.read(
        audit(write_csv(tmp_path / "r.csv", rows), tmp_path / "run")
    )

    named = pd.Series(result.summary["warnings"]).loc[lambda each: each.str.startswith("Client")]
    assert named.str.match(f"Client c: it {said}").tolist() == [True]
    assert set(result.queue.query("flagged")["client"]) == {"c"}


@pytest.mark.parametrize("kind", KINDS)
def test_annotators_outvote_a_careless_one_who_is_ranked_worst(tmp_path, kind):
    careless, true = labelled(kind, 120, wrong=40)
    answers = {
        "ann": labelled(kind, 120, wrong=0)[0],
        "bob": labelled(kind, 120, wrong=0)[0],
        "cy": careless,
    }
    rows = [row | {"annotator": name} for name, own in answers.items() for row in own]

    result = fedlabelnoise.RunResult.read(
        audit(write_csv(tmp_path / "r.csv", rows), tmp_path / "run")
    )

    assert result.queue.set_index("id")["given"][[row["id"] for row in careless]].tolist() == true
    assert not result.queue["flagged"].any()
    rates = result.annotators.set_index("annotator")["estimated_error_rate"]
    assert rates[["cy", "ann"]].tolist() == pytest.approx([1 / 3, 0], abs=0.03)


@pytest.mark.parametrize("shape", ["long tail", "many zeros"])
def test_right_numbers_that_scatter_oddly_are_left_alone(tmp_path, shape):
    rng = np.random.default_rng(1)
    x, tail = rng.normal(size=400), rng.exponential(3, 400)
    y = 10 + x + tail if shape == "long tail" else 100 * tail * (x + rng.normal(size=400) > 0.7)

    folder = audit(pd.DataFrame({"x": x, "label": y.round(2)}), tmp_path / "run")

    assert fedlabelnoise.RunResult.read(folder).queue["score"].gt(0.5).mean() < 0.03


def test_a_group_cannot_vouch_for_its_own_wrong_number(tmp_path):
    rows, true = labelled("number", 100, wrong=1)
    visits = [
        row | {"id": f"{row['id']}.{n}", "patient": row["id"]} for row in rows for n in "abcd"
    ]

    folder = audit(write_csv(tmp_path / "rows.csv", visits), tmp_path / "run")

    flagged = fedlabelnoise.RunResult.read(folder).queue.query("flagged")
    assert sorted(flagged["id"]) == [f"0-0.{n}" for n in "abcd"]
    assert set(flagged["suggested"]) == {true[0]}


@pytest.mark.parametrize("kind", KINDS)
def test_sites_agree_on_the_labels_and_find_their_errors_under_secure_aggregation(stage, kind):
    true, keys = {}, {"method": "jackknife", "secure-aggregation": True, "rounds": 40}
    for seed, site in enumerate(stage.sites):
        rows, true[site] = labelled(kind, 100, seed, wrong=1)
        shutil.rmtree(stage.root / site)
        write_csv(stage.root / site / "train.csv", rows)
        stage.own_keys[site] = {"share-statistics": True}

    schema = stage.agree_schema(**keys)
    (stage.root / "schema.yaml").write_bytes(as_yaml(schema))
    stage.run(**keys)

    assert (schema.label_kind, schema.classes) == (
        kind,
        {"tags": TAGS, "grade": GRADES}.get(kind, ()),
    )
    for site in stage.sites:
        listed = read_csv(stage.folder_of(site) / f"labels/{site}.csv")
        assert [row["suggested"] for row in listed if row["flagged"] == "1"] == true[site][:1]
        assert not any(
            line["arrays"].keys() & {"line", "gradient", "gradients"} for line in stage.sent(site)
        )


@pytest.mark.parametrize(
    ("is_site", "missed", "counted"), [(False, 4, 4), (True, 4, 0), (True, 6, 6)]
)
def test_a_site_keeps_few_changed_numbers_out_of_the_remedy(
    tmp_path, monkeypatch, is_site, missed, counted
):
    """Six reviews may describe their samples by a 1 and two more numbers."""
    rows, _ = labelled("number", wrong=0)
    first = audit(data := write_csv(tmp_path / "rows.csv", rows), tmp_path / "first")
    changes = [1] * missed + [0] * 20
    typed = {r["id"]: f"{float(r['label']) + c:g}" for r, c in zip(rows, changes, strict=False)}
    type_into(first / "queue.csv", typed)
    grams, fitted, scorer = [], remedy.fitted, recipe.TaughtReadingScorer
    monkeypatch.setattr(remedy, "fitted", lambda **s: grams.append(s["gram"]) or fitted(**s))
    monkeypatch.setattr(recipe, "TaughtReadingScorer", lambda *a, **_: scorer(*a, is_site=is_site))

    audit(data, tmp_path / "second", reviewed_labels=first)

    assert grams[0][0, 0] == counted
    assert np.count_nonzero(np.diag(grams[0])) == (counted // 2 if is_site else 5)


@pytest.mark.parametrize("keys", [{}, {"label_kind": "grade"}])
def test_run_refuses_them(tmp_path, keys):
    data = write_csv(tmp_path / "rows.csv", labelled("grade" if keys else "number")[0])

    with pytest.raises(InputError, match=r"works only with classes.* set label-kind=class"):
        fedlabelnoise.run(dataset="files", data_dir=data, out=tmp_path / "run", **keys)


def test_a_stored_audit_of_numbers_still_opens(tmp_path):
    """`fixtures/numbers-1/` is frozen: never regenerate it."""
    stored = shutil.copytree(Path(__file__).parent / "fixtures/numbers-1", tmp_path / "stored")

    fedlabelnoise.predict(stored / "run", stored / "rows.csv").write(tmp_path / "again.csv")
    fedlabelnoise.apply(
        stored / "run", tmp_path / "fixed.csv", accept=0.5, data_dir=stored / "rows.csv"
    )

    now, then = (
        pd.read_csv(path, index_col="id")
        for path in (tmp_path / "again.csv", stored / "predicted.csv")
    )
    pd.testing.assert_frame_equal(now, then, rtol=1e-3)
    assert [row["label"] for row in read_csv(tmp_path / "fixed.csv")] == labelled("number", 40)[1]
