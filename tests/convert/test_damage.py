"""The damage matrix: every kind of harm to every kind of file, in every format, is caught, located and mended."""

import io
import random
import tarfile

import numpy as np
import pytest

from dataprep.verifiers import verify
from tests.support.files import cut, flip_bit, run_script, snapshot, spans

pytestmark = pytest.mark.slow


def blamed(out):
    report = verify(out)
    assert not report.ok
    assert all(finding.remedy for finding in report.faults)
    return {finding.file for finding in report.faults}


def test_a_flipped_bit_a_cut_or_a_loss_in_any_file(reference, finished):
    rng = random.Random(0)
    for name in reference.files:
        path = finished / name
        original = path.read_bytes()
        for offset in (0, len(original) - 1, rng.randrange(len(original))):
            for damage in (lambda path, at: flip_bit(path, at, rng.randrange(8)), cut):
                damage(path, offset)
                assert name in blamed(finished), (name, offset)
                path.write_bytes(original)
        path.unlink()
        assert name in blamed(finished)
        path.write_bytes(original)
    assert verify(finished).findings == []


def test_a_rerun_rebuilds_the_damaged_file_and_no_other(reference, finished):
    rng = random.Random(0)
    files = list(reference.manifest.files.items())
    for number, (name, file) in enumerate(rng.sample(files, min(len(files), 9))):
        [flip_bit, cut, lambda path, _: path.unlink()][number % 3](finished / name, rng.randrange(file.size))
        others = {
            path: path.stat().st_ino for path in finished.rglob("*") if path.is_file() and path != finished / name
        }
        reference.case.convert(reference.raw, finished)
        assert snapshot(finished) == reference.files
        assert all(path.stat().st_ino == inode for path, inode in others.items())


def test_a_shard_copied_over_another_or_swapped_with_it(reference, finished):
    names = [shard.files[0] for shard in reference.manifest.splits["train"].shards[:2]]
    first, second = ((finished / name).read_bytes() for name in names)
    (finished / names[1]).write_bytes(first)
    assert any(f"holds the content of {names[0]}" in each.problem for each in verify(finished).findings)
    assert blamed(finished) == {names[1]}
    (finished / names[0]).write_bytes(second)
    assert blamed(finished) == set(names)


def test_a_shard_duplicated_under_a_new_number(reference, finished):
    name = reference.manifest.splits["train"].shards[0].files[0]
    twin = name.replace("00000", "00077", 1)
    (finished / twin).write_bytes((finished / name).read_bytes())
    assert blamed(finished) == {twin}


@pytest.mark.parametrize("change", ["removed", "repeated"])
def test_a_record_removed_or_repeated_with_valid_checksums(change, reference, finished):
    shard = reference.manifest.splits["train"].shards[0]
    for name in shard.files:
        if name.endswith(".npy"):
            rows = np.load(finished / name)
            np.save(finished / name, rows[:-1] if change == "removed" else np.concatenate([rows, rows[-1:]]))
        elif name.endswith(".tar"):
            data = (finished / name).read_bytes()
            with tarfile.open(finished / name) as archive:
                key = archive.getnames()[-1].partition(".")[0]
                offset = next(member.offset for member in archive if member.name.startswith(key))
            twin = io.BytesIO()
            with tarfile.open(finished / name) as archive, tarfile.open(fileobj=twin, mode="w") as copy:
                for member in (member for member in archive if member.name.startswith(key)):
                    copy.addfile(member.replace(name=f"x{member.name}"), archive.extractfile(member))
            (finished / name).write_bytes(
                data[:offset] + data[-1024:] if change == "removed" else data[:-1024] + twin.getvalue()
            )
        else:
            data, (offset, _) = (finished / name).read_bytes(), spans(finished / f"index/{name}.idx")[-1]
            (finished / name).write_bytes(data[:offset] if change == "removed" else data + data[offset:])
    assert blamed(finished) >= set(shard.files)
    located = {finding.record for finding in verify(finished).faults if finding.file == shard.files[0]}
    whole_file = reference.manifest.splits["train"].schema.record_per_file
    assert (0 if whole_file else shard.records - (change == "removed")) in located


def test_kills_at_seeded_points_resume_to_the_same_bytes(reference, out):
    """Six points in each of the nine cases, each in the middle of a write or between two steps."""
    arguments = ("-m", "tests.support.crashes", "seeded", reference.name, reference.raw, out, 6)
    assert run_script(*arguments, OPENBLAS_NUM_THREADS="1").split() == ["killed"] * 6
