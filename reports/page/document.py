"""The page as a whole. It has no script, and its policy lets it load nothing."""

from collections.abc import Iterator

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.model.ledger import read_ledger
from dataprep.core.model.manifest import SplitEntry
from dataprep.core.storage.paths import AnyPath
from dataprep.core.text import counted, format_size
from dataprep.indexers.split import Split
from dataprep.kinds.cards import spread
from dataprep.kinds.registry import dataset_of, find_layout, kind_of
from dataprep.reports.page.histograms import chart_markup
from dataprep.reports.page.markup import Markup, tag
from dataprep.reports.page.samples import card_markup
from dataprep.reports.page.style import STYLE

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_EXAMPLES = 3


def render_page(root: AnyPath, splits: dict[str, Split], samples: int) -> str:
    filled = [split for split in splits.values() if split]
    if not filled:
        raise DataError(f"{root} has no records that can be drawn.", remedy="Look at them with dataprep inspect.")
    manifest, name = filled[0].manifest, root.resolve().name
    size = sum(shard.size for split in filled for shard in split.shards)
    layout = find_layout(dataset := dataset_of(filled[0]))
    facts = [
        (layout and layout.title) or dataset,
        filled[0].shards[0].format,
        counted(sum(map(len, filled)), "records"),
        format_size(size),
    ]
    facts += [counted(len(manifest.classes), "classes")] if manifest and manifest.classes else []
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Markup('<meta name="viewport" content="width=device-width">'),
        tag("title", f"{name}: dataprep preview"),
        tag("style", Markup(STYLE)),
    )
    origin = f"Content fingerprint {manifest.fingerprints.content}." if manifest else "There is no manifest or ledger."
    body = (
        tag("header", tag("h1", name), tag("p", " \u00b7 ".join(facts))),
        [tag("section", _section(root, split, samples)) for split in filled],
        tag("footer", tag("p", f"Drawn from the shards by dataprep. {origin}")),
    )
    return "<!doctype html>\n" + tag("html", tag("head", head), tag("body", body), lang="en") + "\n"


def _section(root: AnyPath, split: Split, samples: int) -> Iterator[Markup]:
    manifest, kind = split.manifest, kind_of(split)
    names = {entry.label: entry.name for entry in manifest.classes} if manifest else {}
    yield tag(
        "h2", split.name, tag("small", f"{counted(len(split), 'records')} in {counted(len(split.shards), 'shards')}")
    )
    cards = []
    for position in spread(len(split), samples):
        try:
            card = kind.draw(record := kind.plain(split[position]), names)
            cards.append(card_markup(kind.annotate(card, record, split.entry.details) if manifest else card))
        except (BadItemError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise DataError(
                f"{split.locate(position)} cannot be drawn: {error}.", remedy="Run dataprep verify --deep."
            ) from None
    yield tag("div", cards, class_="cards")
    yield tag("div", map(chart_markup, kind.charts(split, names) if kind.charts else ()), class_="charts")
    if manifest:
        yield _account(root, split.name, split.entry)


def _account(root: AnyPath, name: str, split: SplitEntry) -> Markup:
    tally = split.tally
    sums = "; ".join(
        f"{counted(found, unit)} = {tally.written.get(unit, 0):,} written + {tally.skipped.get(unit, 0):,} skipped"
        for unit, found in split.found.items()
    )
    if not (tally.repairs or tally.skips):
        return tag("div", tag("h3", "Nothing was repaired or skipped"), tag("p", sums), class_="chart ledger")
    examples: dict[str, list[Markup]] = {}
    for entry in read_ledger(root, name):
        for note in (*entry.repairs, *entry.skips):
            if len(listed := examples.setdefault(note.reason, [])) < _EXAMPLES:
                listed.append(tag("div", f"{entry.source}: {note.detail}"))
    rows = [
        tag("tr", tag("td", kind, class_=kind), tag("td", reason), tag("td", f"{count:,}"), tag("td", examples[reason]))
        for kind, counts in (("skipped", tally.skips), ("repaired", tally.repairs))
        for reason, count in sorted(counts.items())
    ]
    header = tag("tr", [tag("th", title) for title in ("", "Reason", "Count", f"First lines of {split.ledger}")])
    return tag(
        "div", tag("h3", "Repaired or skipped"), tag("p", sums), tag("table", header, rows), class_="chart ledger"
    )
