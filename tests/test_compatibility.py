"""What earlier releases stored still opens whole, and what they exported is still there."""

import importlib
import json
from pathlib import Path

import pytest

from dataprep.converters import reshard
from dataprep.core import read_ledger
from dataprep.indexers import index
from dataprep.readers import open_split
from dataprep.verifiers import diff, verify
from tests.support.stored import described, stateful_reader

VERSIONS = sorted(Path(__file__).parent.glob("stored/v*"))
OUTPUTS = [manifest.parent for version in VERSIONS for manifest in sorted(version.glob("*/manifest.json"))]
PUBLIC = {
    "cli": "main",
    "converters": "PlanSummary SplitSummary convert plan_conversion reshard",
    "core": "DataError DataprepError Field LedgerEntry Manifest MissingExtraError Note OutputError Progress "
    "Schema Statistics StorageError UsageError read_ledger read_manifest",
    "indexers": "IndexFile index",
    "readers": "CocoReader EpochPlan ImageNetReader InriaDataset InriaReader Split Step VolumeReader "
    "dali_reader_arguments open_split stitch_tiles write_predictions",
    "reports": "Inspection SplitFacts inspect preview summarize",
    "verifiers": "Change Difference EpochAccount Finding Forecast Report SplitCount diff verify",
}


def expected(version):
    return json.loads((version / "expected.json").read_text())


def test_every_format_is_kept():
    assert {json.loads((out / "manifest.json").read_text())["format"] for out in OUTPUTS} == {
        "tfrecord",
        "ofrecord",
        "npy",
    }


@pytest.mark.parametrize("stored", OUTPUTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_output_opens_whole(stored, out):
    assert verify(stored, deep=True).findings == []
    assert index(stored, check=True)
    for split, records in expected(stored.parent)["records"][stored.name].items():
        assert list(map(described, open_split(stored, split))) == records
        assert sum(entry.status != "skipped" for entry in read_ledger(stored, split)) == len(records)
    reshard(stored, out, workers=1)
    assert diff(stored, out).same_content


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_state_resumes_with_the_same_samples(version):
    reader = stateful_reader(version)
    reader.load_state_dict(expected(version)["state"])
    assert [batch["index"].tolist() for batch in reader] == expected(version)["rest"]


@pytest.mark.parametrize("layer", PUBLIC)
def test_public_names_stay(layer):
    module = importlib.import_module(f"dataprep.{layer}")
    assert set(PUBLIC[layer].split()) <= set(module.__all__) & set(vars(module))
