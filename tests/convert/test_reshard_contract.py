"""What resharding keeps, for every dataset in every format."""

import pytest

from dataprep.converters import reshard
from dataprep.core import DataError, read_ledger
from dataprep.verifiers import diff, verify
from tests.support.files import flip_bit, near_the_end, snapshot


def data_files(folder):
    return {name: value for name, value in snapshot(folder).items() if name != "manifest.json"}


def test_it_gives_what_converting_with_those_options_would(reference, tmp_path):
    one_each = reference.name in ("inria-whole", "volumes-npy")
    options = {"seed": 7} | ({} if one_each else {"shards": {"*": 1, "train": 4}})
    direct = reference.case.convert(reference.raw, tmp_path / "direct", **options)
    manifest = reshard(reference.out, tmp_path / "new", workers=1, **options)
    assert data_files(tmp_path / "new") == data_files(tmp_path / "direct")
    assert manifest.splits["train"].statistics == reference.manifest.splits["train"].statistics
    assert manifest.fingerprints == direct.fingerprints
    assert reshard(reference.out, tmp_path / "new", workers=1, **options) == manifest


def test_a_subset_is_seeded_and_still_accounts_for_the_source(reference, tmp_path):
    def kept(name, amount, seed):
        reshard(reference.out, tmp_path / name, subset={"train": amount}, seed=seed, workers=1)
        return frozenset(entry.source for entry in read_ledger(tmp_path / name, "train") if entry.status != "skipped")

    assert len(one := kept("one", 1, 0)) == 1
    assert one < kept("two", 2, 0)
    assert len({kept(f"seed{seed}", 1, seed) for seed in range(6)}) > 1
    assert verify(tmp_path / "one", deep=True, against=reference.raw, workers=1).findings == []
    assert {change.kind for change in diff(reference.out, tmp_path / "one").changes} == {"removed"}


def test_damage_is_never_copied_or_skipped(reference, finished, tmp_path):
    name = reference.manifest.splits["train"].shards[0].files[0]
    flip_bit(finished / name, near_the_end(finished / name))
    with pytest.raises(DataError, match=f"{name}, record"):
        reshard(finished, tmp_path / "new", workers=1, on_error="skip")
    assert not verify(tmp_path / "new").ok
