"""The reshard operation."""

from collections.abc import Mapping
from typing import Unpack

from dataprep.converters.conversion import execute_plan, usable_workspace
from dataprep.converters.pipeline.judging import announce
from dataprep.converters.pipeline.options import Options, WriteKeywords
from dataprep.converters.pipeline.plan import Plan, plan_splits
from dataprep.converters.pipeline.source import Request
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import Manifest, find_manifest
from dataprep.core.progress import Progress
from dataprep.core.raw.accounting import Accountant, accounting
from dataprep.core.signatures import lists_keywords
from dataprep.core.storage.paths import StrPath, as_path
from dataprep.core.storage.remote import RemotePath
from dataprep.formats.registry import get_format


@lists_keywords(Options)
def reshard(
    out: StrPath,
    new: StrPath,
    *,
    subset: float | Mapping[str, float] | None = None,
    seed: int | None = None,
    key_map: str | Mapping[str, str] | None = None,
    label_base: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[WriteKeywords],
) -> Manifest:
    """Write the records of `out`, ours or another writer's, into the folder `new`, with no raw data.

    subset: how many records to keep, or a fraction as a float, or a mapping from split to either. Inria's tiles and
        volumes are kept whole, and counted in place of records.

    key_map, label_base: as for `ImageNetReader` and `CocoReader`. The new records have our keys and our first label.
    The other options are those of `convert`, but for `check`, `strict` and `append`. `format` may change among
    tfrecord, ofrecord and webdataset. `seed` decides the subset and the shuffle of train, and is by default
    that of `out`.
    """
    from dataprep.converters.sources.shards.source import ShardSource  # Converting starts faster without it.

    root, progress = as_path(out).absolute(), progress or Progress()
    workspace, manifest = usable_workspace(out, new), find_manifest(root)
    if seed is None:
        seed = manifest.options["seed"] if manifest else 0
    common, unknown = Options.take_from({**options, "seed": seed})
    if refused := [*unknown, *({"check", "strict", "append"} & options.keys())]:
        raise UsageError(f"reshard has no option {', '.join(refused)}.")
    with common.engine_choice.open() as engine, accounting(Accountant()) as accountant:
        source = ShardSource(root, manifest, common.format, subset, common.seed, (key_map, label_base))
        conventions = get_format(source.format).conventions
        request = Request(root, common.wanted_splits, conventions, False, progress, engine, workspace.scratch)
        try:
            dataset, stored, listing = source.list_items(request)
        finally:
            progress.finish()
        splits, remote = plan_splits(listing, common, get_format(source.format)), isinstance(root, RemotePath)
        announce(account := accountant.close((), lambda _: ()))
        account = manifest.account if manifest else account
        kind = manifest.kind if manifest and dataset == manifest.dataset else None
        plan = Plan(dataset, source.format, stored, listing.classes, splits, remote, account=account, kind=kind)
        with workspace.locked():
            return execute_plan(plan, common, workspace, engine, progress)
