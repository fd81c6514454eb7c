import json
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedlabelnoise
from fedlabelnoise import InputError
from fedlabelnoise.config.parsing import parse
from fedlabelnoise.data.encoders.choice import ENGLISH_MODEL, text_prefix
from fedlabelnoise.data.encoders.encoding import files_for_staging
from fedlabelnoise.data.encoders.hashing import hashed, terms, tokens
from fedlabelnoise.data.encoders.text import Joined, TextFeatures
from fedlabelnoise.running.preparing import prepare
from tests.data.encoders.samples import news, news_folder, stage_sentence_model
from tests.support import ROOT
from tests.user_files import files, table_folder, write_csv


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return stage_sentence_model(tmp_path_factory.mktemp("weights"))


def prepared(tmp_path, **keys):
    data = news_folder(tmp_path / "data")
    return prepare(files(data, text_column="text", out=tmp_path / "out") | keys)


def test_a_text_becomes_its_words_their_parts_and_its_signs():
    found = [term for token in tokens("Hi, 東京!") for term in terms(token)]
    assert found == ["[hi]", " hi", "hi ", " hi ", ",", "東", "京", "東京", "!"]


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("The delivery was late", "late DELIVERIES again", "a tasty fruit cake"),
        ("今天股票市场大跌", "明天股票会上涨吗", "这只小猫非常可爱"),
        ("วันนี้อากาศร้อนมาก", "พรุ่งนี้อากาศร้อนไหม", "ฉันชอบกินข้าวผัด"),
        ("मुझे किताबें पसंद हैं", "यह किताब नई है", "आज बारिश होगी"),
    ],
    ids=["English", "Chinese", "Thai", "Hindi"],
)
def test_hashed_texts_that_share_a_word_lie_closer_in_any_script(text, near, far):
    one, two, three = hashed([text, near, far])
    assert one @ two > abs(one @ three) + 0.05


@pytest.mark.long
@given(st.text(max_size=30))
def test_a_hashed_text_does_not_depend_on_its_neighbours_or_on_spaces_around_it(text):
    alone, (_, among) = hashed([text])[0], hashed(["other words", f" {text}\n"])
    assert alone.tolist() == among.tolist()
    assert np.linalg.norm(alone) == pytest.approx(float(alone.any()), abs=1e-5)


@pytest.mark.parametrize(("columns", "texts_share"), [(0, 1), (8, 32 / 40), (100, 1 / 2)])
def test_joined_inputs_have_a_mean_square_of_one_and_neither_part_drowns(columns, texts_share):
    squares = Joined(np.ones((1, columns)), np.full((1, 64), 1 / 8))[:][0] ** 2
    assert squares.mean() == pytest.approx(1)
    assert squares[columns:].sum() / squares.sum() == pytest.approx(texts_share)


@pytest.mark.long
@pytest.mark.parametrize("method", ["fedavg", pytest.param("jackknife", marks=pytest.mark.slow)])
def test_a_run_learns_from_the_text_and_a_column_together(run, tmp_path, method):
    def rows(count, seed):
        """The text tells sport from money, and only the number tells the old from the new."""
        return [
            row | {"age": at // 2 % 2, "label": "old" if at // 2 % 2 else row["label"]}
            for at, row in enumerate(news(count, seed))
        ]

    write_csv(tmp_path / "data/train.csv", rows(200, 0))
    test = write_csv(tmp_path / "data/test.csv", rows(40, 1))
    keys = {"method": method, "rounds": None if method == "jackknife" else 6, "batch_size": 16}
    result = run(**files(test.parent), text_column="text", model="hashing", **keys)
    found = fedlabelnoise.predict(result.folder, test).labels
    right = [label == row["label"] for label, row in zip(found, rows(40, 1), strict=True)]
    assert np.mean(right) == result.summary["accuracy"] > 0.9


@pytest.mark.long
def test_a_sentence_models_vectors_are_the_librarys_own_scaled(tmp_path, weights):
    from sentence_transformers import SentenceTransformer

    library = SentenceTransformer(str(weights / "tiny"), device="cpu")
    expected = 4 * library.encode([row["text"] for row in news()], normalize_embeddings=True)

    def inputs(precision, **keys):
        experiment = prepared(tmp_path, encoder_precision=precision, **keys)
        return experiment.federation.dataset.train.x[:]

    staged = {"model": "someone/tiny", "weights_dir": weights}
    assert inputs("float32", **staged) == pytest.approx(expected, abs=1e-5)
    assert inputs("float32", model=str(weights / "tiny")) == pytest.approx(expected, abs=1e-5)
    assert 1e-5 < np.abs(inputs("bfloat16", **staged) - expected).max() < 0.1


@pytest.mark.long
def test_every_word_of_a_long_text_counts_and_each_window_gets_the_prefix(weights):
    from sentence_transformers import SentenceTransformer

    library = SentenceTransformer(str(weights / "tiny"), device="cpu")  # it takes 32 tokens
    start, ends = "the and " * 10, ["goal team " * 10, "bank price " * 10]
    config = parse({"weights-dir": weights, "encoder-precision": "float32"})
    texts = [start + end for end in ends]
    for text, end in zip(texts, ends, strict=True):
        halves = library.encode([f"this {start}", f"this {end}"], normalize_embeddings=True)
        expected = halves.sum(axis=0) / np.linalg.norm(halves.sum(axis=0))
        found = TextFeatures("tiny", config, prefix="this ").vectors([text])[0]
        assert found == pytest.approx(expected, abs=1e-5)
    cut = TextFeatures("tiny", config, whole=False).vectors(texts)
    assert cut == pytest.approx(library.encode(texts, normalize_embeddings=True), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "asked", "prefix"),
    [
        ("intfloat/e5-small-v2", "", "query: "),
        ("/weights/multilingual-e5-base", "", "query: "),
        ("intfloat/multilingual-e5-large-instruct", "", ""),
        (ENGLISH_MODEL, "", ""),
        ("intfloat/e5-small-v2", "none", ""),
        ("someone/theirs", "topic:", "topic: "),
    ],
)
def test_a_model_gets_the_prefix_that_its_family_needs(model, asked, prefix):
    assert text_prefix(parse({"model": model, "text-prefix": asked})) == prefix


@pytest.mark.long
@pytest.mark.parametrize("whole", [True, False])
def test_a_saved_model_reads_as_much_of_a_text_as_its_training_did(tmp_path, whole):
    texts, labels = ([row[key] for row in news()] for key in ("text", "label"))
    keys = {"model": "hashing", "encode_whole": whole, "report": False, "progress": False}
    keys |= {"method": "fedavg", "rounds": 3}  # an audit's judge of words always reads it all
    folder = fedlabelnoise.audit((texts, labels), out=tmp_path / "out", **keys).folder
    late = ["the " * 5_000 + text for text in texts[:2]]
    first, second = fedlabelnoise.predict(folder, late).probabilities
    assert (first == pytest.approx(second)) != whole


@pytest.mark.long
def test_a_server_learns_the_width_from_the_files_that_are_staged_for_it(run, tmp_path, weights):
    keys = {"text_column": "text", "model": "tiny", "weights_dir": weights}
    folder = run(**files(news_folder(tmp_path / "data")), **keys).folder
    first = prepared(tmp_path, **keys)
    for place, content in files_for_staging(first.task, first.config).items():
        (tmp_path / "staged" / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "staged" / place).write_bytes(content)
    staged = {"weights_dir": tmp_path / "staged"}
    deployed = {"sites": "a,b", "schema": folder / "schema.yaml", "out": tmp_path / "server"}
    assert prepare({"model": "tiny"} | staged | deployed).task == first.task
    test = tmp_path / "data/test.csv"
    here, there = (fedlabelnoise.predict(folder, test, **keys) for keys in ({}, staged))
    assert here.probabilities == pytest.approx(there.probabilities)


@pytest.mark.long
def test_a_model_folder_cannot_name_other_code(tmp_path, weights, monkeypatch):
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    listed = shutil.copytree(weights / "tiny", tmp_path / "tiny") / "modules.json"
    modules = [module | {"type": "theirs.Module"} for module in json.loads(listed.read_text())]
    listed.write_text(json.dumps(modules))
    with pytest.raises(InputError, match=r"theirs\.Module"):
        prepared(tmp_path, model="tiny", weights_dir=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.long
def test_weights_that_cannot_be_had_name_the_ways_out(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="does not hold the folder absent"):
        prepared(tmp_path, model="absent", weights_dir=tmp_path)
    with pytest.raises(InputError, match=r"set weights-dir.*model=hashing"):
        prepared(tmp_path, model="empty", weights_dir=tmp_path)


def test_without_the_extra_the_message_names_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install sentence-transformers.*model=hashing"):
        prepared(tmp_path, cache_dir=tmp_path / "cache")


@pytest.mark.long
def test_a_list_of_strings_is_audited_and_predicted(tmp_path, weights):
    texts, labels = ([row[key] for row in news()] for key in ("text", "label"))
    keys = {"model": "tiny", "weights_dir": weights, "report": False, "progress": False}
    keys |= {"method": "fedavg", "rounds": 3}  # an audit's judge of words always reads it all
    folder = fedlabelnoise.audit((texts, labels), out=tmp_path / "out", **keys).folder
    assert np.mean(np.equal(fedlabelnoise.predict(folder, texts).labels, labels)) > 0.8


def test_a_model_of_the_wrong_kind_is_refused(tmp_path):
    with pytest.raises(InputError, match="model=mlp cannot read text"):
        prepared(tmp_path, model="mlp")
    with pytest.raises(InputError, match="Set text-column"):
        prepare(files(table_folder(tmp_path / "table"), model="Hashing", out=tmp_path / "out"))


def test_the_default_model_is_chosen_by_the_texts_and_a_note_says_which(tmp_path, monkeypatch):
    monkeypatch.setattr(TextFeatures, "vectors", lambda self, texts: hashed(texts))
    monkeypatch.setattr(TextFeatures, "weights_digest", lambda self, cache=None: "")
    monkeypatch.setattr("fedlabelnoise.data.encoders.text.model_source", lambda *given: None)
    experiment = prepared(tmp_path, cache_dir=tmp_path / "cache")
    assert experiment.config.model == experiment.task.text_model == ENGLISH_MODEL
    assert any(ENGLISH_MODEL in note for note in experiment.warnings())


def test_a_stored_model_of_format_2_predicts_as_it_did():
    folder = ROOT / "tests/fixtures/text-model-2"
    found = fedlabelnoise.predict(folder, folder / "then.csv").probabilities[:, 0]
    then = np.loadtxt(folder / "then.csv", delimiter=",", skiprows=1, usecols=-1, encoding="utf-8")
    assert found == pytest.approx(then, abs=1e-5)


@pytest.mark.long
def test_the_real_english_model_finds_the_same_meaning_in_other_words(real_data):
    config = parse({"weights-dir": real_data("FEDLABELNOISE_WEIGHTS")})
    texts = ["The physician treated a patient.", "A doctor cured someone.", "The train was late."]
    one, two, three = TextFeatures(ENGLISH_MODEL, config).vectors(texts)
    assert one @ two > one @ three + 0.2
