"""Stating a conversion's account, judging its labels as a whole, and stopping for either under `--strict`."""

import logging
from collections import Counter

from dataprep.converters.pipeline.plan import Plan
from dataprep.core.errors import DataError
from dataprep.core.model.account import Account
from dataprep.core.model.manifest import ClassEntry, SplitEntry
from dataprep.core.raw.accounting import Accountant, accounting, warn
from dataprep.core.text import UNICODE_FORMS, abridged, lookalikes
from dataprep.kinds.kind import Overview
from dataprep.kinds.registry import kind_named_by

_log = logging.getLogger("dataprep")


def announce(account: Account) -> None:
    """For callers who print no summary. The command line does, and passes over these."""
    for line in Account(account.assumed, account.unused).objections():
        _log.warning("%s", line, extra={"in_summary": True})


def announce_changes(now: Account, stored: Account) -> None:
    """A finished output stays as it is, and so does its summary. But RAW may have gained files that are not used."""
    for line in Account(now.assumed, now.unused).objections():
        if line not in stored.objections():
            _log.warning("The manifest does not say this. %s", line)
    for warning in stored.warnings:
        if warning not in now.warnings:
            _log.warning("%s", warning)


def judge_class_names(classes: tuple[ClassEntry, ...]) -> None:
    """Joining them would change the labels that a released command gives."""
    if groups := lookalikes(entry.name for entry in classes):
        spellings = (f"{group[0]} ({' and '.join(map(ascii, group))})" for group in groups)
        warn(
            f"These names look alike but are separate classes, since they differ in {UNICODE_FORMS}: "
            f"{abridged(spellings, 3)}. Rename one of each, so that both are spelled alike."
        )


def judged(plan: Plan, splits: dict[str, SplitEntry], observed: dict[str, Counter[str]]) -> Account:
    """What the kind makes of all records together. Copied records were judged when they were converted."""
    judge = kind_named_by(plan.dataset, plan.kind).judge
    if judge is None or plan.copies_records:
        return Account()
    with accounting(Accountant()) as accountant:
        judge(Overview(plan.classes, plan.options, splits, observed))
    return accountant.close((), lambda _: ())


def refuse_objections(account: Account, outcome: str) -> None:
    if objections := account.objections():
        raise DataError(
            f"--strict allows no guess, unused input or warning; {outcome}:",
            objections,
            "Decide each guess with its flag and move unused files away, or leave out --strict.",
        )
