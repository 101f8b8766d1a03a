import pytest

from dataprep.converters import write_dataset


@pytest.fixture
def write(out):
    """Writes items that are their own records as `val`, which keeps their order."""

    def writing(records, **options):
        return write_dataset(out, {"val": records}, lambda record: record, **{"workers": 1, "shards": 1} | options)

    return writing
