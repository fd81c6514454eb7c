"""Find the training and the test samples, given `data-dir` and `test-data`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from fedlabelnoise.config.keys import RunConfig
from fedlabelnoise.core.errors import InputError
from fedlabelnoise.data.files import images, tables
from fedlabelnoise.data.files.listed import search_for
from fedlabelnoise.data.spelling import fold_heading, listed

FORMS = (
    "Data must be CSV, TSV or JSON Lines (gzipped or not), Parquet, a workbook, an .npz file, "
    "an image or a folder."
)
LAYOUT = "train.csv, train.xlsx, train.parquet, train.npz or a folder of images for each class"
_FIRST_CHOICE = (".csv", ".tsv", ".xlsx", ".npz")
_TEST_NAMES = ("test", "validation", "valid", "val", "dev")
_SPLITS = ("train", *_TEST_NAMES)
_SHARD = re.compile(r"\w+-\d+-of-(\d+)(?:-[0-9a-f]+)?(\..+)")
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_STRAY = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


def paths(config: RunConfig) -> tuple[Path, Path | None]:
    """Locate the training samples and, if there are any, the test samples."""
    train, root = training_path(config), Path(config.data_dir)
    if config.test_data:
        apart = Path(config.test_data)
        return train, (
            _test_in(apart, config) or table_in(apart, config)
        ) if apart.is_dir() else apart
    if root.is_dir() and _find(root, "train", config) and (test := _test_in(root, config)):
        return train, test
    sheet = tables.find_test_sheet(train)
    return train, train if sheet and fold_heading(sheet) != fold_heading(config.sheet) else None


def training_path(config: RunConfig) -> Path:
    if not config.data_dir:
        raise InputError(f"dataset=files needs data-dir: a file, or a folder with {LAYOUT}.")
    if (root := Path(config.data_dir)).is_file():
        return root
    if train := _find(root, "train", config):
        return train
    if strange := _named(root, "train"):
        raise InputError(f"Cannot read {strange[0]}. {FORMS}")
    if (table := table_in(root, config)) != root or _holds_class_folders(root):
        return table
    files = [path.name for path in _entries(root) if _is_readable(path)]
    advice = f" Give one of its files: {listed(files)}." if files else ""
    raise InputError(f"data-dir {root} must be a file, or a folder with {LAYOUT}.{advice}")


def table_in(folder: Path, config: RunConfig) -> Path:
    """Give the table that lists a folder's images, or that its files are parts of, or itself."""
    files = [path for path in _entries(folder) if not path.name.startswith("_")]
    for file in (file for file in files if file.name.lower() in _METADATA):
        if not _holds_class_folders(folder) or _has_column(file, config, config.label_column):
            return file
    if not tables.are_one_table(files):
        return folder
    return files[0] if len(files) == 1 else folder / f"[!_.]*{files[0].suffix}"


def passed_over(config: RunConfig, read: tuple[Path, Path | None], has_images: bool) -> list[str]:
    """Name all that may be data in `data-dir`, and is not read."""
    if not (root := Path(config.data_dir)).is_dir() or root == read[0]:
        return []
    files = {file for path in read if path for file in (*path.parent.glob(path.name), path)}
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    ours = [config.out, config.cache_dir, config.weights_dir, config.reviewed_labels]
    notes, others = [], []
    for path in (path for folder in sorted(folders) for path in _entries(folder)):
        if path in files | folders or any(own and Path(own).is_relative_to(path) for own in ours):
            continue
        split = re.split(r"[.-]", path.name.lower())[0]
        if path.is_dir():
            is_named = split not in _SPLITS or any(file.stem == path.name for file in files)
            is_listed = has_images and is_named and not read[0].is_dir()
            others += [] if is_listed or (path / "config.yaml").exists() else [path]
        elif _is_readable(path):
            others.append(path)
        elif split in _SPLITS:
            notes.append(f"{path} is not read. {FORMS}")
    if names := [path.relative_to(root).as_posix() for path in others]:
        notes.insert(0, f"In {root}, these are not read: {listed(names)}. test-data can name one.")
    return notes


def walk(root: Path) -> Iterator[Path]:
    """List the files below `root` in order, without those that systems leave lying about."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    seen: set[str] = set()
    for folder, below, files in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            raise InputError(f"{folder} is a link to a folder that is listed already.")
        seen.add(real)
        below[:] = _wanted(below)
        for path in (Path(folder, name) for name in _wanted(files)):
            if str(path) != str(path).encode(errors="ignore").decode():
                raise InputError(f"The name {str(path)!a} is not UTF-8. Rename it.")
            yield path


def _test_in(root: Path, config: RunConfig) -> Path | None:
    return next(filter(None, (_find(root, name, config) for name in _TEST_NAMES)), None)


def _find(root: Path, part: str, config: RunConfig) -> Path | None:
    """Find `train` or `test` in `root`. A table goes before the folder that it lists."""
    files = [file for file in _named(root, part) if _is_readable(file)]
    files = [file for file in files if file.name.lower().startswith(part + tables.suffix_of(file))]
    first = [file for file in files if file.suffix.lower() in _FIRST_CHOICE]
    folders = [path for path in _entries(root) if path.name.lower() == part and path.is_dir()]
    if folders and not first:  # a train.txt beside them may be anything
        files = [file for file in files if _has_column(file, config, config.path_column)]
    found = first or files or [table_in(f, config) for f in folders] or _sharded(root, part)
    if len(found) > 1:
        one, other = (path.relative_to(root) for path in found[:2])
        raise InputError(f"{root} holds both {one} and {other}. Give only one as the data.")
    return found[0] if found else None


def _sharded(root: Path, part: str) -> list[Path]:
    """Find Hugging Face's `train-00000-of-00002.parquet`, in `root` or one folder down."""
    found = set()
    for file in (*root.glob(f"{part}-*-of-*"), *root.glob(f"*/{part}-*-of-*")):
        if (match := _SHARD.fullmatch(file.name)) and tables.is_table(file):
            pattern, expected = file.with_name(f"{part}-*-of-*{match[2]}"), int(match[1])
            if (count := len(tables.files_of(pattern))) != expected:
                raise InputError(f"{file.parent} has {count} shards of {part}, not {expected}.")
            found.add(pattern if count > 1 else file)
    return sorted(found)


def _wanted(names: list[str]) -> list[str]:
    return sorted(n for n in names if not n.startswith(".") and n.lower() not in _STRAY)


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in _wanted(os.listdir(folder))]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None


def _named(root: Path, part: str) -> list[Path]:
    return [path for path in _entries(root) if path.name.lower().startswith(f"{part}.")]


def _is_readable(file: Path) -> bool:
    return tables.is_table(file) or file.suffix.lower() == ".npz"


def _has_column(file: Path, config: RunConfig, name: str) -> bool:
    """Under `dp-epsilon` the rows must not decide, so a table is taken to have it."""
    try:
        return bool(
            config.dp_epsilon or tables.read(file, search_for(config, None, True)).name(name)
        )
    except InputError:
        return False


def _holds_class_folders(root: Path) -> bool:
    """A folder of sites, or one with only `test`, has no images so near its top."""
    folders = (_entries(folder) for folder in _entries(root) if folder.is_dir())
    return sum(any(f.suffix.lower() in images.SUFFIXES for f in files) for files in folders) > 1
