"""Verifying the bytes of whatever a path names: our output, a part of it, or another writer's shards."""

from dataprep.core.errors import DataError
from dataprep.core.model.manifest import LOST_REMEDY, MANIFEST_NAME, find_manifest, has_ledger
from dataprep.core.storage.paths import AnyPath, relative_name
from dataprep.formats.sniff import needs_manifest
from dataprep.indexers.discovery import find_shards
from dataprep.indexers.scanning import Scanner
from dataprep.verifiers.findings import Finding, Report
from dataprep.verifiers.foreign import verify_foreign
from dataprep.verifiers.own import verify_own, verify_part


def verify_files(path: AnyPath, scanner: Scanner) -> Report:
    if not has_ledger(path) and (report := _verify_as_part(path.absolute(), scanner)):
        return report
    if path.is_file():
        return verify_foreign(path.parent, [path], scanner, whole_folder=False)
    if not path.is_dir():
        return Report([Finding("manifest", str(path), "there is no such folder", "Check the path.")])

    fault = None
    try:
        if manifest := find_manifest(path):
            return verify_own(path, manifest, scanner)
        if has_ledger(path):
            fault = Finding("manifest", MANIFEST_NAME, "the file is missing", LOST_REMEDY)
    except DataError as error:
        fault = _as_finding(error, MANIFEST_NAME)

    try:
        records = [shard for shard in find_shards(path) if not (fault and needs_manifest(shard.name))]
        report = verify_foreign(path, records, scanner, whole_folder=True)
    except DataError as error:
        return Report([fault or _as_finding(error, ".")])
    if fault:
        report.findings.insert(0, fault)
    return report


def _verify_as_part(path: AnyPath, scanner: Scanner) -> Report | None:
    """A shard or a split's folder inside one of our outputs is checked against that output's manifest."""
    for out in filter(has_ledger, path.parents[:2]):
        try:
            manifest = find_manifest(out)
        except DataError:
            continue
        if manifest and (report := verify_part(out, manifest, relative_name(path, out), scanner)).splits:
            return report
    return None


def _as_finding(error: DataError, file: str) -> Finding:
    return Finding("manifest", file, " ".join((error.message, *error.problems)).rstrip("."), error.remedy)
