"""`--against RAW`: that RAW is unchanged, that nothing of it was lost, and that a rerun gives the same bytes."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from dataprep.converters.output.rerun import differences
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.software import software_versions
from dataprep.converters.reproduction import Reproduction, relist, reproduction
from dataprep.converters.sources.registry import source_type
from dataprep.core.errors import DataError, DataprepError, OutputError, UsageError
from dataprep.core.execution.engines import Engine
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import APPENDED, CUT_FROM
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.given import Paths
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import counted
from dataprep.indexers.scanning import Scanner
from dataprep.indexers.split import Split
from dataprep.kinds.registry import OWN_RECORDS, find_layout, load
from dataprep.verifiers import grown
from dataprep.verifiers.findings import Finding, Report
from dataprep.verifiers.source.audit import REMEDY, Audit, is_of_parts

_CHANGED = "Give the RAW that was converted, or convert this one with --overwrite."


def compare_with_source(
    out: AnyPath,
    splits: dict[str, Split],
    raws: Sequence[AnyPath],
    paths: Mapping[str, Paths],
    scanner: Scanner,
    report: Report,
) -> None:
    manifest = next(iter(splits.values())).manifest
    if manifest is None or manifest.is_adopted or manifest.dataset == OWN_RECORDS:
        raise UsageError(f"--against needs the whole output of dataprep convert, which {out} is not.")
    if (layout := find_layout(manifest.dataset)) is None:
        raise UsageError(f"--against needs the package that offers the layout {manifest.dataset}. Install it.")
    if unknown := [f"--{name}" for name in paths if name not in _path_options(manifest.dataset)]:
        raise UsageError(f"{manifest.dataset} has no {' or '.join(unknown)}.")
    if len(raws) > 1 and not manifest.options.get(APPENDED):
        raise UsageError("Several folders for --against need an output that was appended to, and not resharded since.")
    if absent := [raw for raw in raws if not raw.exists()]:
        report.findings += (Finding("source", str(raw), "there is no such folder", "Check the path.") for raw in absent)
        return
    ledgers = {name: list(read_ledger(out, name)) for name in splits}
    audit = Audit(raws[0], manifest, splits, ledgers, paths, scanner, report.unchecked)
    if APPENDED in manifest.options:
        _compare_grown(Earlier(out, manifest, ledgers, is_audit=True), audit, raws, layout.audit, report)
        return
    try:
        try:
            with scanner.local_engine() as engine:
                _compare_with_rerun(audit, engine, report)
        except UsageError as error:  # The options no longer fit, as when a volume is gone. The audit says which.
            report.findings.append(_misfit(audit, error))
        if layout.audit is None:
            report.unchecked.append(f"The records against RAW, since the layout {manifest.dataset} has no audit.")
        elif "held_out" in manifest.options and not {"train", "val"} <= set(map(canonical_split, splits)):
            report.unchecked.append("The records against RAW, since only one side of the hold-out is here.")
        else:
            _run_audit(layout.audit, _as_listed(audit), report)
    except (DataError, UsageError) as error:
        report.findings.append(_misfit(audit, error))


def _compare_grown(earlier: Earlier, whole: Audit, raws: Sequence[AnyPath], name: str | None, report: Report) -> None:
    """Each folder is audited with the records that came from it, and together they must cover all."""
    covered, parts = set[str](), Report()
    for raw in raws:
        audit = dataclasses.replace(whole, raw=raw)
        try:
            with audit.scanner.local_engine() as engine:
                again = relist(earlier, raw, audit.paths, engine, audit.scanner.progress)
            covered |= (shards := grown.runs_in(earlier, again.matches))
            parts.findings += (changes := list(grown.changes(raw, earlier, again.matches, shards)))
            if name and shards and not changes:
                manifest, splits, ledgers = grown.part_from(again, earlier, whole.splits, shards)
                audit = dataclasses.replace(audit, manifest=manifest, splits=splits, ledgers=ledgers)
                _run_audit(name, _as_listed(audit), parts)
        except (DataError, OutputError, UsageError) as error:
            parts.findings.append(_misfit(audit, error))
    findings = [*parts.findings, *(grown.uncovered(earlier, covered) if parts.ok else ())]
    report.add(findings, "What was converted and appended has not changed since: each item gives its record again.")
    if not any(finding.severity == "error" for finding in findings):
        report.proved += dict.fromkeys(parts.proved)
    report.unchecked += [*parts.unchecked, "Rebuilding a shard, since the output was appended to."]
    if name is None:
        report.unchecked.append(f"The records against RAW, since the layout {whole.manifest.dataset} has no audit.")


def _as_listed(audit: Audit) -> Audit:
    """With the splits that RAW has, and a ledger entry for each item of RAW."""
    entries = audit.manifest.splits
    origins = {name: split.details[CUT_FROM] for name, split in entries.items() if CUT_FROM in split.details}
    ledgers = {name: [each for each in ledger if not is_of_parts(each)] for name, ledger in audit.ledgers.items()}
    for name, origin in origins.items():
        ledgers[origin] += ledgers.pop(name)
    return dataclasses.replace(
        audit,
        manifest=msgspec.structs.replace(audit.manifest, splits={name: entries[name] for name in ledgers}),
        splits={name: audit.splits[name] for name in ledgers},
        ledgers=ledgers,
        held_out={origin: audit.splits[name] for name, origin in origins.items()},
    )


def _run_audit(name: str, audit: Audit, report: Report) -> None:
    try:
        findings = list(load(name)(audit))
    except (DataprepError, OSError):
        raise
    except Exception as error:
        problem = f"the audit {name} failed: {type(error).__name__}: {error}"
        findings = [Finding("source", ".", problem, "This is a bug in the layout; please report it.")]
    passed_over = sum(max(0, len(audit.written(name)) - audit.compared[name]) for name in audit.splits)
    if not any(finding.severity == "error" for finding in findings):
        findings += audit.stray_files()
        if passed_over:
            report.unchecked.append(
                f"{counted(passed_over, 'records')} against RAW, which the audit {name} did not compare."
            )
        elif audit.sentence is None:
            report.unchecked.append(f"The records against RAW, since the audit {name} makes no claim.")
    report.add(findings, None if passed_over else audit.sentence)


def _path_options(dataset: str) -> list[str]:
    return [each.name for each in source_type(dataset).options() if each.name in ("annotations", "images")]


def _misfit(audit: Audit, error: DataprepError) -> Finding:
    flags = " or ".join(f"--{name}" for name in _path_options(audit.manifest.dataset))
    hint = f" If convert had {flags}, give them here too." if flags else ""
    problem = " ".join(("it does not give this conversion:", error.message, *error.problems[:20]))
    return Finding("source", str(audit.raw), problem.rstrip("."), _CHANGED + hint)


def _compare_with_rerun(audit: Audit, engine: Engine, report: Report) -> None:
    with reproduction(audit.manifest, audit.raw, audit.paths, engine, audit.scanner.progress) as again:
        now = again.plan.account  # An earlier release stated none of this.
        report.assumed += [guess for guess in now.assumed if guess.topic not in {each.topic for each in report.assumed}]
        report.unused += [
            each for each in now.unused if each.unit not in {"files", *(old.unit for old in report.unused)}
        ]
        changes = list(_changes(audit, again))
        if "resharded" in audit.manifest.options:
            report.add(changes, "Each item's own file in RAW has not changed since it was converted.")
            report.unchecked.append("Rebuilding a shard, since these were resharded.")
            return
        report.add(changes, "What was converted from RAW has not changed since.")
        if not changes:
            _rebuild_one(audit, again, report)


def _changes(audit: Audit, again: Reproduction) -> Iterator[Finding]:
    if "resharded" not in audit.manifest.options:
        for change in differences(again.plan, audit.manifest):
            yield Finding("source", str(audit.raw), change, _CHANGED)
    for split, hashes in again.source_hashes(audit.scanner.cluster):
        ledger = [entry for entry in audit.ledgers[split] if entry.source_hash or entry.id in hashes]
        for source in sorted({entry.source for entry in ledger if hashes.get(entry.id) != entry.source_hash}):
            yield Finding("source", source, "it, or the file of its labels, has changed or is gone", _CHANGED)


def _rebuild_one(audit: Audit, again: Reproduction, report: Report) -> None:
    """The smallest shard of validation if there is one, since a shuffled shard of tiles needs them all decoded."""
    manifest = audit.manifest
    split = min(audit.splits, key=lambda name: {"val": 0, "train": 1}.get(canonical_split(name), 2))
    files = min(manifest.splits[split].shards, key=lambda shard: manifest.files[shard.files[0]].size).files
    item = next(entry.id for entry in audit.ledgers[split] if entry.shard == files[0])
    if again.rebuild(split, item) == [manifest.files[name] for name in files]:
        report.proved.append(f"Converted again, {files[0]} has the same bytes.")
        return
    now = software_versions()
    newer = [f"{name} {was} is now {now.get(name)}" for name, was in manifest.software.items() if now.get(name) != was]
    remedy = f"Other library versions can do that: {', '.join(newer)}." if newer else REMEDY
    problem = "converted again, it has different bytes"
    report.findings.append(Finding("rebuild", files[0], problem, remedy, severity="warning" if newer else "error"))
