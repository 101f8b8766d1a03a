"""Hard links and sparse members, as GNU tar writes them, by the converter's code and by the audit's."""

import os
import random
import shutil
import subprocess
import tarfile

import pytest

from dataprep.converters import convert
from dataprep.core import DataError, Progress, limits
from dataprep.core.errors import BadItemError
from dataprep.core.raw.tars import mount_tars, unpack_small_files
from dataprep.core.raw.tree import file_blob
from dataprep.verifiers import verify
from dataprep.verifiers.source.imagenet_files import with_tars_opened
from tests.support.files import put
from tests.support.pictures import encoded, noise

pytestmark = pytest.mark.skipif(
    not shutil.which("tar") or b"GNU" not in subprocess.check_output(["tar", "--version"]), reason="needs GNU tar"
)
PAX = [f"--format=pax --sparse-version={version}" for version in ("0.0", "0.1", "1.0")]
dialects = pytest.mark.parametrize("dialect", ["--format=gnu", *PAX])
LONG = "l" * 120


def put_sparse(path, data):
    with put(path, b"").open("r+b") as file:
        for start in range(0, len(data), 4096):
            if any(block := data[start : start + 4096]):
                file.seek(start)
                file.write(block)
        file.truncate(len(data))


def pack(folder, archive, dialect="--format=gnu"):
    archive.parent.mkdir(exist_ok=True)
    subprocess.run(["tar", "--sparse", "--sort=name", *dialect.split(), "-caf", archive, "-C", folder, "."], check=True)
    return archive


def mounted(archive):
    tree = {archive.name: file_blob(archive)}
    mount_tars(tree, lambda _: True, Progress())
    return tree.values()


def audited(archive):
    return list(with_tars_opened({archive.name: file_blob(archive)}))


def contents(blobs):
    found = {blob.name.partition("/")[2]: blob.read() for blob in blobs}
    assert [blob.size for blob in blobs] == list(map(len, found.values()))
    return found


@pytest.fixture
def files(tmp_path):
    """What the folder `in` holds. 30 pieces overflow GNU's header, and its first extension block."""
    rng = random.Random(0)
    holey = b"".join(rng.randbytes(4096) + bytes(8192) for _ in range(30))
    stored = {
        ".hidden": b"hidden",
        "a.txt": holey,
        "blank.txt": bytes(9000),
        f"{LONG}.txt": bytes(8192) + holey + b"end",
        "plain.txt": b"plain",
    }
    links = {"x1.txt": ".hidden", "x2.txt": "a.txt", "x3.txt": f"{LONG}.txt", "x4.txt": "plain.txt"}
    for name, data in stored.items():
        put_sparse(tmp_path / "in" / name, data)
    for name, target in links.items():
        os.link(tmp_path / "in" / target, tmp_path / "in" / name)
    return {name: stored[links.get(name, name)] for name in [*stored, *links] if name != ".hidden"}


@dialects
@pytest.mark.parametrize("listed", [mounted, audited])
def test_links_and_sparse_members_have_their_content(listed, dialect, files, tmp_path):
    archive = pack(tmp_path / "in", tmp_path / "a.tar", dialect)
    assert archive.stat().st_size < len(files["a.txt"])
    assert contents(listed(archive)) == files


@dialects
def test_in_a_compressed_tar(dialect, files, tmp_path):
    archive = pack(tmp_path / "in", tmp_path / "devkit.tar.gz", dialect)
    assert contents(list(unpack_small_files(file_blob(archive), (".txt",)))) == files
    assert contents(audited(archive)) == files


@dialects
@pytest.mark.parametrize("listed", [mounted, audited])
def test_an_inner_tar_that_is_sparse_or_a_link(listed, dialect, files, tmp_path):
    put(tmp_path / "in/dense.txt", dense := b"a" + bytes(40_000) + b"z")
    put_sparse(tmp_path / "outer/a.tar", pack(tmp_path / "in", tmp_path / "inner.tar", dialect).read_bytes())
    os.link(tmp_path / "outer/a.tar", tmp_path / "outer/b.tar")
    expected = {f"{tar}.tar/{name}": data for tar in "ab" for name, data in (files | {"dense.txt": dense}).items()}
    assert contents(listed(pack(tmp_path / "outer", tmp_path / "outer.tar", dialect))) == expected


@dialects
def test_a_cut_anywhere_is_an_error(dialect, files, tmp_path):
    archive = pack(tmp_path / "in", tmp_path / "a.tar", dialect)
    last = len(archive.read_bytes().rstrip(b"\0"))
    for size in [*range(last, 5000, -3001), *range(5000, 0, -128)]:
        os.truncate(archive, size)
        with pytest.raises(DataError, match="cut short or damaged"):
            mounted(archive)


def test_a_wrong_sparse_map_is_an_error(files, tmp_path):
    archive = pack(tmp_path / "in", tmp_path / "a.tar", PAX[-1])
    archive.write_bytes(archive.read_bytes().replace(b"\n12288\n4096\n", b"\n12288\n4097\n", 1))
    with pytest.raises(DataError, match=r"map of the sparse file \./a\.txt"):
        mounted(archive)


@pytest.mark.parametrize("listed", [mounted, audited])
def test_a_link_to_nothing_is_an_error(listed, tmp_path):
    link = tarfile.TarInfo("b.txt")
    link.type, link.linkname = tarfile.LNKTYPE, "a.txt"
    archive = put(tmp_path / "a.tar", link.tobuf() + bytes(1024))
    with pytest.raises(DataError, match=r"b\.txt is a hard link to a\.txt"):
        listed(archive)


@pytest.mark.parametrize("listed", [mounted, audited])
def test_a_huge_hole_is_not_filled(listed, tmp_path):
    os.truncate(put(tmp_path / "in/a.jpg", b"a"), 1 << 30)
    (blob,) = listed(pack(tmp_path / "in", tmp_path / "a.tar"))
    with pytest.raises(BadItemError, match="would unpack to"):
        blob.read()


def test_links_to_tars_of_links_are_refused_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 0)
    put(tmp_path / "0/a.tar", bytes(1024))
    for level in range(3):
        for number in range(40):
            os.link(tmp_path / f"{level}/a.tar", tmp_path / f"{level}/{number}.tar")
        archive = pack(tmp_path / str(level), tmp_path / f"{level + 1}/a.tar")
    with pytest.raises(DataError, match="would unpack to"):
        mounted(archive)


def test_converting_and_verifying(tmp_path, out):
    put_sparse(tmp_path / "in/train/cat/a.jpg", encoded(noise(8, 8, 0)) + bytes(20_000))
    os.link(put(tmp_path / "in/train/cat/b.jpg", encoded(noise(8, 8, 1))), tmp_path / "in/train/cat/c.jpg")
    raw = pack(tmp_path / "in", tmp_path / "raw/images.tar").parent
    packed = convert("imagenet", raw, out, workers=2, shards=2)
    plain = convert("imagenet", tmp_path / "in", tmp_path / "plain", workers=1, shards=2)
    assert (packed.splits["train"].records, packed.fingerprints.content) == (3, plain.fingerprints.content)
    assert verify(out, against=raw).ok
