"""What holds for every dataset in every format."""

import multiprocessing
import operator
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from dataprep.converters import plan_conversion
from dataprep.core import DataError, OutputError, read_ledger
from dataprep.indexers import index
from dataprep.readers import open_split
from dataprep.reports import inspect, preview
from dataprep.verifiers import diff, verify
from tests.support.files import copy_tree, cut, flip_bit, near_the_end, run_script, snapshot


def victim(reference, raw):
    return sorted(raw.glob(reference.case.victim))[1]


def first_train_file(reference):
    return reference.manifest.splits["train"].shards[0].files[0]


def test_clean_output_verifies_and_balances(reference):
    report = verify(reference.out)
    assert (report.findings, report.unchecked) == ([], [])
    for name, split in reference.manifest.splits.items():
        assert report.splits[name].records == len(open_split(reference.out, name)) == split.records
        assert len(list(read_ledger(reference.out, name))) == split.records
        assert split.found == split.tally.written


@pytest.mark.slow
def test_same_bytes_in_another_process_folder_and_worker_count(reference, raw, out):
    before = snapshot(raw)
    # No __main__ guard, as in most users' scripts.
    script = f"""
import sys
from tests.support.cases import CASES
CASES[{reference.name!r}].convert({str(raw)!r}, {str(out)!r}, workers=2)
from dataprep.indexers import index
from dataprep.verifiers import verify
assert index({str(out)!r}) and verify({str(out)!r}, workers=2).ok
assert not {{"tensorflow", "torch", "nvidia", "oneflow"}} & set(sys.modules)
"""
    run_script("-c", script, PYTHONHASHSEED="123")
    assert snapshot(out) == reference.files
    assert snapshot(raw) == before


def test_the_content_fingerprint_ignores_order(reference, out):
    others = [reference.case.convert(reference.raw, out / str(seed), seed=seed).fingerprints for seed in (1, 2, 3)]
    assert {other.content for other in others} == {reference.manifest.fingerprints.content}
    assert {other.bytes for other in others} != {reference.manifest.fingerprints.bytes}


def test_a_dry_run_predicts_and_writes_nothing(reference, out):
    plan = plan_conversion(reference.case.dataset, reference.raw, out, **reference.case.options)
    assert not out.exists()
    for name, split in reference.manifest.splits.items():
        size = sum(reference.manifest.files[file].size for shard in split.shards for file in shard.files)
        assert (plan.splits[name].records, plan.splits[name].shards) == (split.records, len(split.shards))
        assert 0.5 < plan.splits[name].expected_bytes / size < 2


@pytest.mark.parametrize("overwrite", [False, True], ids=["fresh", "overwrite"])
@pytest.mark.slow
def test_kill_at_any_step_resumes_to_the_same_bytes(reference, out, overwrite):
    stride = 1 if reference.name == "coco-tfrecord" else 13
    arguments = [reference.name, reference.raw, out, stride, *([reference.out] if overwrite else [])]
    states = run_script("-m", "tests.support.crashes", "steps", *arguments, OPENBLAS_NUM_THREADS="1").split()
    assert "unfinished" in states
    assert ("old" in states) == overwrite


def test_a_bad_item_fails_and_skip_then_resumes(reference, raw, tmp_path, out, caplog):
    bad = victim(reference, raw)
    cut(bad, bad.stat().st_size * 3 // 4)
    with pytest.raises(DataError, match=rf"(?s){bad.name}.*--on-error skip"):
        reference.case.convert(raw, out)
    assert not verify(out).ok
    manifest = reference.case.convert(raw, out, on_error="skip")
    reference.case.convert(raw, tmp_path / "undisturbed", on_error="skip")
    assert snapshot(out) == snapshot(tmp_path / "undisturbed")
    assert verify(out).ok
    skipped = {entry.source for entry in read_ledger(out, "train") if entry.status == "skipped"}
    assert skipped == {bad.relative_to(raw).as_posix()}
    assert manifest.splits["train"].records < reference.manifest.splits["train"].records
    with pytest.raises(DataError, match=bad.name):
        reference.case.convert(raw, out)


def test_a_rerun_touches_nothing(reference, finished):
    times = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    assert reference.case.convert(reference.raw, finished) == reference.manifest
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*")} == times


def test_a_changed_source_is_noticed_whatever_its_size_and_time(reference, raw, finished):
    path = victim(reference, raw)
    before = path.stat()
    flip_bit(path, before.st_size - 40)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(OutputError, match=rf"(?s){path.name} has changed.*--overwrite"):
        reference.case.convert(raw, finished)
    assert snapshot(finished) == reference.files


def test_index_restores_what_it_can_derive(reference, finished):
    derived = [name for name in reference.files if name.startswith(("index/", "checksums/"))]
    for name in derived:
        (finished / name).unlink()
    with pytest.raises(DataError) as caught:
        index(finished, check=True)
    assert len(caught.value.problems) == len(derived)
    index(finished)
    assert snapshot(finished) == reference.files


def test_a_flipped_bit_is_refused_by_index_and_by_reads(reference, finished):
    name = first_train_file(reference)
    flip_bit(finished / name, near_the_end(finished / name))
    last = reference.manifest.splits["train"].shards[0].records - 1
    [finding] = verify(finished).findings
    assert (finding.file, finding.record) == (name, last)
    with pytest.raises(DataError, match=rf"{name}, record {last} \(byte"):
        index(finished)
    with pytest.raises(DataError, match=rf"{name}, record {last} \(byte"):
        open_split(finished, "train")[last]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_split_crosses_into_other_processes(reference, method, tmp_path):
    split = open_split(copy_tree(reference.out, tmp_path / "copy"), "train")
    expected = list(split)
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        found = list(pool.map(operator.getitem, [split] * len(split), range(len(split))))
    np.testing.assert_equal(found, expected)
    np.testing.assert_equal(pickle.loads(pickle.dumps(split))[-1], expected[-1])
    assert all(tuple(record)[: len(split.schema.names)] == split.schema.names for record in expected)
    with pytest.raises(IndexError):
        split[len(split)]


@pytest.mark.slow
def test_clean_output_passes_every_further_check(reference):
    report = verify(reference.out, deep=True, against=reference.raw, world_size=3, batch_size=2, strict=True)
    has_foreground = (reference.out / "foreground").exists()
    assert (report.findings, report.unchecked, len(report.proved)) == ([], [], 5 + has_foreground)
    assert {(epoch.missing, epoch.repeated, len(set(epoch.steps))) for epoch in report.epochs} == {(0, 0, 1)}


@pytest.mark.parametrize("change", ["edited", "removed"])
def test_against_names_a_source_that_has_changed(change, reference, raw):
    path = victim(reference, raw)
    path.unlink() if change == "removed" else flip_bit(path, path.stat().st_size - 40)
    report = verify(reference.out, against=raw, workers=1)
    assert any(path.name in str(finding) and finding.check == "source" for finding in report.faults)
    assert not any("has not changed" in sentence for sentence in report.proved)


def test_against_accepts_what_the_ledger_skipped(reference, raw, out):
    cut(bad := victim(reference, raw), bad.stat().st_size * 3 // 4)
    reference.case.convert(raw, out, on_error="skip")
    assert verify(out, deep=True, against=raw, workers=1).findings == []


def test_diff_names_the_records_of_a_lost_source(reference, raw, tmp_path):
    assert diff(reference.out, copy_tree(reference.out, tmp_path / "copy")).same_bytes
    reference.case.convert(raw, tmp_path / "seeded", seed=3)
    reordered = diff(reference.out, tmp_path / "seeded")
    assert (reordered.same_bytes, reordered.same_content, reordered.notes) == (False, True, ["seed was 0, and is 3."])

    cut(bad := victim(reference, raw), bad.stat().st_size * 3 // 4)
    reference.case.convert(raw, tmp_path / "less", on_error="skip")
    ledger = read_ledger(reference.out, "train")
    lost = {("train", entry.id) for entry in ledger if entry.source == bad.relative_to(raw).as_posix()}
    for sides, kind in (((reference.out, tmp_path / "less"), "removed"), ((tmp_path / "less", reference.out), "added")):
        assert {(each.split, each.id, each.kind) for each in diff(*sides).changes} == {(*each, kind) for each in lost}


def test_inspect_and_preview_show_every_split(reference, tmp_path):
    facts = inspect(reference.out)
    assert (facts.dataset, facts.fingerprints) == (reference.case.dataset, reference.manifest.fingerprints)
    lengths = {name: len(open_split(reference.out, name)) for name in reference.manifest.splits}
    assert {name: split.records for name, split in facts.splits.items()} == lengths
    page = preview(reference.out, tmp_path / "page.html", samples=2).read_text()
    assert page.count("<figure>") == sum(min(2, length) for length in lengths.values())
