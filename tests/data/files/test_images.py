import numpy as np
import pytest
from PIL import Image

from fedlabelnoise import InputError
from fedlabelnoise.data.files.images import open_image
from fedlabelnoise.models import inputs
from tests.support import products
from tests.user_files import files, image_folder, load, read_csv, write_csv

SMALL_CNN = {"model": "small-cnn", "image_size": 8}


def test_class_folders_give_labels_and_stray_files_are_ignored(tmp_path):
    train = image_folder(tmp_path / "train", count=2)
    for stray in (".DS_Store", "red/._0.png", "red/Thumbs.db", "__MACOSX/0.png", "red/notes.txt"):
        (train / stray).parent.mkdir(exist_ok=True)
        (train / stray).write_text("stray")
    dataset = load(tmp_path, image_size=4)
    assert dataset.task.class_names == ("blue", "green", "red")
    assert dataset.train.ids.tolist()[:3] == [
        "train/blue/0.png",
        "train/blue/1.png",
        "train/green/0.png",
    ]
    assert dataset.train.x[:].shape == (6, 3, 4, 4)
    assert dataset.train.x[:].mean(axis=(2, 3)).argmax(axis=1).tolist() == [2, 2, 1, 1, 0, 0]
    assert "notes.txt" in dataset.notes[0]


@pytest.mark.parametrize("prefix", ["train/", "", "train\\"])
def test_a_table_lists_the_images_of_its_folder(tmp_path, prefix):
    image_folder(tmp_path / "train", count=1)
    rows = [{"Path": f"{prefix}{c}/0.png", "label": c[0]} for c in ("red", "blue")]
    write_csv(tmp_path / "train.csv", rows)
    train = load(tmp_path).train
    assert (train.y.tolist(), train.ids.tolist()) == ([1, 0], [row["Path"] for row in rows])
    assert train.x[:].mean(axis=(2, 3)).argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("L", (2, 2), 100), "a.png", (100, 100, 100)),
        (Image.new("1", (2, 2), 1), "a.bmp", (255, 255, 255)),
        (Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "a.png", (255, 255, 255)),
        (Image.new("RGB", (2, 2), (255, 0, 0)).convert("P"), "a.gif", (255, 0, 0)),
        (Image.new("CMYK", (2, 2), (255, 0, 0, 0)), "a.tif", (0, 255, 255)),
        (Image.fromarray(np.array([[1000, 0], [5000, 0]], np.uint16)), "a.png", (51, 51, 51)),
    ],
    ids=lambda value: getattr(value, "mode", ""),
)
def test_every_mode_becomes_rgb(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert open_image(tmp_path / name).getpixel((0, 0)) == expected


def test_a_photo_is_turned_upright(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "a.jpg", exif=exif)
    assert open_image(tmp_path / "a.jpg").size == (2, 4)


@pytest.mark.parametrize("damage", ["missing", "cut short", "text"])
def test_a_bad_image_is_refused_with_file_and_row_before_the_run(run, tmp_path, damage):
    train = image_folder(tmp_path / "train", count=1)
    write_csv(tmp_path / "train.csv", [{"path": f"{c}/0.png", "label": c} for c in ("red", "blue")])
    victim = train / "blue/0.png"
    victim.write_bytes(victim.read_bytes()[:100] if damage == "cut short" else b"text")
    if damage == "missing":
        victim.unlink()
    with pytest.raises(InputError, match=r"train.csv, row 3: cannot read the image .*blue/0.png"):
        run(**files(tmp_path), **SMALL_CNN, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_arrays_read_alike_as_bytes_or_floats_with_channels_first_or_last(tmp_path):
    x, found = np.random.default_rng(0).integers(0, 256, (6, 3, 5, 7), dtype=np.uint8), []
    for form in (x, x.transpose(0, 2, 3, 1), x / 255, x.astype(np.float32), x.astype(int)):
        np.savez(tmp_path / "train.npz", x=form, y=np.arange(6) % 2)
        found.append(load(tmp_path).train.x[:])
    assert all(np.allclose(each, x, atol=1e-3) for each in found)


def test_arrays_on_another_scale_than_the_schema_are_refused(tmp_path):
    x = np.random.default_rng(0).random((6, 5, 5))
    np.savez(tmp_path / "train.npz", x=x, y=np.arange(6) % 2)
    np.savez(tmp_path / "test.npz", x=255 * x, y=np.arange(6) % 2)
    with pytest.raises(InputError, match="Rescale"):
        load(tmp_path)


def test_pickled_arrays_are_not_opened(tmp_path):
    np.savez(tmp_path / "train.npz", x=np.eye(2), y=np.array(["a", "b"], dtype=object))
    with pytest.raises(InputError, match=r"astype\(str\)"):
        load(tmp_path)


@pytest.mark.long
def test_images_beyond_the_memory_train_to_the_same_result(run, tmp_path, monkeypatch):
    image_folder(tmp_path / "data/train")
    resident = run(**files(tmp_path / "data"), **SMALL_CNN)
    monkeypatch.setattr(inputs, "RESIDENT_BYTES", 0)
    assert products(run(**files(tmp_path / "data"), **SMALL_CNN).folder) == products(
        resident.folder
    )


@pytest.mark.long
def test_a_replaced_image_is_not_taken_from_the_cache(run, tmp_path):
    train = image_folder(tmp_path / "data/train")
    before = run(**files(train.parent), **SMALL_CNN)
    Image.new("RGB", (9, 9), "blue").save(train / "red/0.png")
    assert products(run(**files(train.parent), **SMALL_CNN).folder) != products(before.folder)


@pytest.mark.long
def test_the_contact_sheet_shows_the_suspect_first_and_names_stay_text(run, tmp_path):
    train = image_folder(tmp_path / "data/train", count=10)
    (train / "blue/0.png").rename(train / "red/<script>.png")
    folder = run(**files(train.parent, clients=1, rounds=10, local_epochs=5), **SMALL_CNN).folder
    top = read_csv(folder / "labels/0.csv")[0]
    assert (top["id"], top["given"], top["suggested"]) == ("train/red/<script>.png", "red", "blue")
    page = (folder / "sheets/0.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page.split("<figure>")[1]
    assert page.count("data:image/jpeg") == 30
