"""What `--append` keeps to, for every layout. The expected values come from one conversion of everything."""

import shutil
from types import SimpleNamespace

import msgspec
import pytest

from dataprep.converters import plan_conversion, reshard
from dataprep.core import DataError, OutputError, read_ledger
from dataprep.verifiers import diff, verify
from tests.support.files import flip_bit, run_script, snapshot
from tests.support.growing import ALL, GROWING, NEW, OLD, only_train, split_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in GROWING])
def case(request, tmp_path_factory):
    growing, folder = GROWING[request.param], tmp_path_factory.mktemp("growing")
    raws = {name: growing.draw(folder / name, numbers) for name, numbers in (("old", OLD), ("new", NEW), ("all", ALL))}
    growing.convert(raws["old"], folder / "before")
    once = growing.convert(raws["all"], folder / "once")
    return SimpleNamespace(name=request.param, growing=growing, folder=folder, once=once, **raws)


@pytest.fixture
def out(case, tmp_path):
    return shutil.copytree(case.folder / "before", tmp_path / "out")


def shards_of(manifest):
    return {name: manifest.files[name] for shard in manifest.shards() for name in shard.files}


def assert_proved(out, against):
    report = verify(out, against=against, deep=True, workers=1)
    assert report.findings == []
    assert any("is in the shards" in sentence for sentence in report.proved), report


@pytest.mark.parametrize("given", ["new", "all"])
def test_an_append_gives_what_one_conversion_gives(given, case, out, tmp_path):
    before, raw = snapshot(out), getattr(case, given)
    plan = plan_conversion(case.growing.dataset, raw, out, append=True, workers=1)
    grown = case.growing.append(raw, out)
    after = snapshot(out)
    replaced = {name for name in before if before[name] != after[name]}
    assert not replaced & shards_of(grown).keys()
    assert grown.classes == case.once.classes
    assert set(grown.warnings) <= set(case.once.warnings)
    for name, once in case.once.splits.items():
        split = grown.splits[name]
        assert (split.records, split.found, split.tally) == (once.records, once.found, once.tally)
        assert plan.splits[name].records == sum(shard.records for shard in split.shards if shard.files[0] not in before)
        for field, expected in once.statistics.items():
            for key, value in msgspec.structs.asdict(expected).items():
                close = pytest.approx(value, rel=1e-9) if key in ("mean", "std") else value
                assert key == "count" or getattr(split.statistics[field], key) == close, key
            assert expected.count is None or expected.nodata  # A released output has none, so the sizes must give it.
    assert diff(out, case.folder / "once", workers=1).changes == []
    assert_proved(out, case.all)
    assert shards_of(reshard(out, tmp_path / "dealt", workers=1)) == shards_of(case.once)
    assert_proved(tmp_path / "dealt", case.all)

    for again in (raw, case.all, case.old):
        case.growing.append(again, out)
        assert snapshot(out) == after


def test_verify_needs_every_folder_that_was_appended(case, out):
    case.growing.append(case.new, out)
    assert_proved(out, [case.old, case.new])
    report = verify(out, against=case.old, workers=1)
    assert "come from no folder that was given" in report.faults[0].problem
    assert not any("is in the shards" in sentence for sentence in report.proved)


def test_damaged_shards_are_rebuilt_from_the_folder_they_came_from(case, out):
    shards = case.growing.append(case.new, out).splits["train"].shards
    before = snapshot(out)
    flip_bit(out / shards[-1].files[0], 200)
    case.growing.append(case.all, out)
    assert snapshot(out) == before
    (out / shards[0].files[0]).unlink()
    with pytest.raises(OutputError, match=shards[0].files[0]):
        case.growing.append(case.new, out)


def test_a_changed_item_is_refused_by_name(case, out, tmp_path):
    raw, before = shutil.copytree(case.all, tmp_path / "raw"), snapshot(out)
    first, second = (
        next(raw / entry.source for entry in read_ledger(out, "train") if name in entry.source)
        for name in ("p001", "p002")
    )
    first.write_bytes(first.read_bytes()[:-40] + bytes(40) if first.suffix == ".tif" else second.read_bytes())
    with pytest.raises(DataError, match=r"(?s)1 item changed.*p001"):
        case.growing.append(raw, out)
    assert snapshot(out) == before
    case.growing.append(case.new, out)
    assert "p001" in str(verify(out, against=raw, workers=1).faults)


@pytest.mark.parametrize("given", [NEW, ALL], ids=["new", "all"])
def test_no_item_moves_across_a_hold_out(given, case, tmp_path):
    def sides():
        return {entry.source: split for split in ("train", "val") for entry in read_ledger(out, split)}

    growing, out = case.growing, tmp_path / "held"
    growing.convert(growing.draw(tmp_path / "old", OLD, only_train), out, val=0.25)
    before = sides()
    growing.append(growing.draw(tmp_path / "given", given, only_train), out)
    after = sides()
    assert before.items() < after.items()
    assert (len(after), list(after.values()).count("val")) == (24, 6)
    assert_proved(out, growing.draw(tmp_path / "all", ALL, only_train))


def test_a_split_is_added(case, tmp_path):
    growing, out = case.growing, tmp_path / "grown"
    growing.convert(case.all, out, splits=["train"])
    grown = growing.append(growing.draw(tmp_path / "val", [n for n in ALL if split_of(n) == "val"]), out)
    assert grown.unused == case.once.unused
    assert shards_of(grown).keys() == shards_of(case.once).keys()
    assert diff(out, case.folder / "once", workers=1).changes == []
    assert_proved(out, case.all)


@pytest.mark.parametrize(("name", "stride"), [("imagenet-webdataset", 1), ("segmentation-patches", 7), ("volumes", 11)])
def test_a_kill_at_any_step_leaves_the_old_dataset_or_the_new(name, stride, tmp_path):
    states = run_script("-m", "tests.support.crashes", "append", name, tmp_path, stride, OPENBLAS_NUM_THREADS="1")
    assert states.split() == ["after", "before"] or (stride > 1 and "before" in states)
