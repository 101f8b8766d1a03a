"""Files that change under a reader, caches, and failures that are not the data's."""

import ast
import gc
import os
import pickle
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from dataprep.core import DataError, StorageError
from dataprep.indexers import opening
from dataprep.readers import (
    CocoReader,
    ImageNetReader,
    InriaReader,
    RecordReader,
    VolumeReader,
    dali_reader_arguments,
    open_split,
)
from tests.support import twins
from tests.support.cases import CASES
from tests.support.files import copy_tree, flip_bit
from tests.support.twins import IN_ORDER, NEW, OLD, assert_never_mixed, values_in, write_numbers, write_volumes

PLAIN = {"batch_size": 1, "shuffle": False, "output": "numpy", "workers": 1}
TILES = PLAIN | {"workers": 0, "normalize": None, "training": False}
PICTURES = PLAIN | {"dtype": "uint8", "size": 8}
READERS = {
    "records": ("numbers", RecordReader, PLAIN),
    "volumes": ("volumes", VolumeReader, IN_ORDER | {"backend": "cpu"}),
    "volumes-dali": ("volumes", VolumeReader, IN_ORDER | {"backend": "dali"}),
    "volumes-whole": ("volumes", RecordReader, PLAIN),
    "tiles": ("tiles", InriaReader, TILES),
    "tiles-cropped": ("tiles", InriaReader, TILES | {"crop": 4}),
    "pictures": ("pictures", ImageNetReader, PICTURES | {"backend": "cpu"}),
    "pictures-dali": ("pictures", ImageNetReader, PICTURES | {"backend": "dali"}),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It counts descriptors in /proc")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    for name in ("numbers", "volumes", "tiles", "pictures"):
        for value in (OLD, NEW):
            getattr(twins, f"write_{name}")(folder / f"{name}{value}", value, folder / name)
    return folder


class Subject:
    """A reader over a copy of the old dataset."""

    def __init__(self, made, name, out):
        dataset, self._reader, self._options = READERS[name]
        self.old, self.new, self.out = made / f"{dataset}{OLD}", made / f"{dataset}{NEW}", out
        copy_tree(self.old, out)

    def open(self, **options):
        return self._reader(self.out, **self._options | options)

    def replace_with(self, folder):
        """By renames, as a commit does."""
        staged = copy_tree(folder, self.out.with_name("staged"))
        for path in [path for path in staged.rglob("*") if path.is_file()]:
            path.replace(self.out / path.relative_to(staged))


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group("frameworks")) for name in READERS])
def subject(request, made, out):
    for word, framework in (("dali", "dali"), ("tiles", "torch")):
        if word in request.param:
            request.getfixturevalue(framework)
    return Subject(made, request.param, out)


def shard_files(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".npy", ".tfrecord"))


def test_replaced_files_are_refused(subject):
    assert_never_mixed(subject.open(), lambda: subject.replace_with(subject.new))
    assert values_in(subject.open()) == {NEW}


def test_a_cache_takes_no_replaced_file(subject, tmp_path):
    reader = subject.open(cache=tmp_path / "cache")
    subject.replace_with(subject.new)
    with pytest.raises(DataError, match="the split was opened"):
        list(reader)
    subject.replace_with(subject.old)
    assert values_in(subject.open(cache=tmp_path / "cache")) == {OLD}


def test_the_same_bytes_in_new_files_are_read_on(subject):
    batches = iter(subject.open())
    first = next(batches)
    subject.replace_with(subject.old)
    rest = list(batches)
    assert (values_in([first, *rest]), len(rest)) == ({OLD}, twins.COUNT - 1)


@pytest.mark.parametrize("write", [write_numbers, write_volumes])
def test_a_real_overwrite_in_mid_epoch(write, out, tmp_path):
    write(out, OLD, tmp_path)
    assert_never_mixed(RecordReader(out, **PLAIN), lambda: write(out, NEW, tmp_path))


def test_coco_in_another_order(out, tmp_path):
    case = CASES["coco-tfrecord"]
    case.draw(tmp_path / "raw")
    case.convert(tmp_path / "raw", out)
    reader = CocoReader(out, mode="plain", **PLAIN)
    case.convert(tmp_path / "raw", out, seed=1, overwrite=True)
    with pytest.raises(DataError, match="make a new reader"):
        list(reader)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_pickled_split_knows_its_files(manifest, made, out):
    subject = Subject(made, "records", out)
    if not manifest:
        (out / "manifest.json").unlink()
        shutil.rmtree(out / "ledger")
    split = pickle.loads(pickle.dumps(open_split(out)))
    assert values_in(split) == {OLD}
    shutil.copy2(shard_files(subject.new)[0], shard_files(out)[0])
    with pytest.raises(DataError, match=r"00000-of-00004\.tfrecord, record 0: the file was replaced"):
        split[0]


def test_an_overwrite_while_a_split_is_being_opened(made, out, monkeypatch):
    subject, open_own = Subject(made, "records", out), opening._open_own
    monkeypatch.setattr(opening, "_open_own", lambda *given: subject.replace_with(subject.new) or open_own(*given))
    with pytest.raises(DataError, match="converted again while it was being opened"):
        open_split(out)


@pytest.mark.parametrize("name", ["records", "volumes"])
def test_a_cache_holds_only_what_the_manifest_says(name, made, out, tmp_path):
    subject, cache = Subject(made, name, out), tmp_path / "cache"
    first, right = shard_files(out)[0], shard_files(subject.old)[0].read_bytes()
    flip_bit(first, len(right) - 5)
    with pytest.raises(DataError, match="differs from its hash in the manifest"):
        list(subject.open(cache=cache))
    assert not list(cache.glob(f"*/*0-{first.name}"))

    first.write_bytes(right)
    assert values_in(subject.open(cache=cache)) == {OLD}
    [copy] = cache.glob(f"*/0-{first.name}")
    for wrong in (shard_files(subject.new)[0].read_bytes(), right[:-1]):
        for note in cache.glob("*/.*.checked"):  # Caches from before the notes have none.
            note.unlink()
        copy.write_bytes(wrong)
        assert (values_in(subject.open(cache=cache)), copy.read_bytes()) == ({OLD}, right)


def test_dalis_cached_index_is_the_checked_one(made, tmp_path):
    [index, *_] = dali_reader_arguments(made / f"numbers{OLD}", "train", cache=tmp_path)["index_path"]
    right = Path(index).read_bytes()
    Path(index).write_bytes(b"0 1\n")
    dali_reader_arguments(made / f"numbers{OLD}", "train", cache=tmp_path)
    assert Path(index).read_bytes() == right == next((made / f"numbers{OLD}").glob("index/*00000-*")).read_bytes()


def test_a_volume_that_is_cut_once_it_is_mapped(backend, out, tmp_path):
    write_volumes(out, OLD, tmp_path, count=1, side=32)
    reader = VolumeReader(out, backend=backend, **IN_ORDER)
    assert values_in(reader) == {OLD}
    os.truncate(out / "train/data-00000.npy", 200)
    with pytest.raises(DataError, match=r"data-00000\.npy: the file has 200 bytes, and had 131,200"):
        list(reader)
    write_volumes(out, OLD, tmp_path, count=1, side=32)
    assert values_in(reader) == {OLD}


def test_a_new_reader_beside_one_that_is_under_way(backend, out, tmp_path):
    write_volumes(out, OLD, tmp_path, count=1, side=16)
    with VolumeReader(out, backend=backend, **IN_ORDER) as old:
        batches = iter(old)
        assert values_in([next(batches)]) == {OLD}
        write_volumes(out, NEW, tmp_path, count=1, side=16)
        assert values_in(VolumeReader(out, backend=backend, **IN_ORDER)) == {NEW}


def test_a_damaged_header_is_named(backend, made, out):
    subject = Subject(made, "volumes", out)
    flip_bit(out / "train/data-00000.npy", 12)
    with pytest.raises(DataError, match=r"data-00000\.npy: its npy header is damaged"):
        list(subject.open(backend=backend))


@pytest.mark.parametrize("cache", [None, "memory"])
def test_no_header_is_parsed_as_python(cache, made, monkeypatch):
    reader = VolumeReader(made / f"volumes{OLD}", cache=cache, **IN_ORDER)
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", None)
        values = values_in(reader)
    assert values == {OLD}


def open_shards(folder):
    links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return sum(link.startswith(str(folder.resolve())) for link in links)


@on_linux
def test_files_are_released_without_the_collector(subject):
    gc.disable()
    try:
        with subject.open() as reader:
            list(reader)
        assert open_shards(subject.out) == 0
        assert values_in(reader) == {OLD}
        del reader
        assert open_shards(subject.out) == 0
    finally:
        gc.enable()


@contextmanager
def no_free_descriptor():
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@on_linux
@pytest.mark.parametrize("name", ["records", "volumes"])
def test_too_many_open_files_are_not_called_damage(name, made, out):
    subject = Subject(made, name, out)
    list(subject.open())
    for action in (subject.open, lambda reader=subject.open(): list(reader)):  # noqa: B008
        with pytest.raises(StorageError, match=r"(?s)no fault of the data.*ulimit -n"), no_free_descriptor():
            action()
