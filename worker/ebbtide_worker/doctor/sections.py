"""Checks the policy's layouts or, with no policy, drafts one and checks that."""

import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.brake.suspicions import Suspicions
from ebbtide_schedules.policy import windows_table
from ebbtide_schedules.policy.model import Policy
from ebbtide_store import LayoutMismatch
from ebbtide_store.db.database import Database
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.layouts.part_of.unlinked import overlaps
from ebbtide_store.layouts.preset import Preset
from ebbtide_store.schema import copy_plans
from ebbtide_store.schema.grants import CannotRead
from ebbtide_store.schema.inventory import RelatedTable
from ebbtide_store.sweep.model import GOVERNS
from ebbtide_worker.bound_policy import never_seen
from ebbtide_worker.inventory import inventory_under

from . import layouts, related, rights, space, suggestions
from .drafting.custom import likely_tables
from .drafting.starter import Starter, name_each
from .drafting.tables import Tables
from .report import Report

_MOST_TENANTS_LISTED = 20
_USE_THE_PRESET = "this table is {0}'s, whose preset knows more than a draft can: run this without --table"
_CHATS_MAY_BE_UNLINKED = (
    "ebbtide cannot tell whether a pin or a write there should keep a framework's thread. If they are "
    "unrelated, set part_of = false in the framework's section"
)


def check(report: Report, database: Database, policy: Policy | None, table: str | None) -> None:
    """Checks the policy's layouts. With `table`, it also drafts and checks a section for that table."""
    named = dict(policy.layouts) if policy else {}
    _report_found(report, database, has_custom=bool(table) or any(o.kind == "custom" for o in named.values()))
    starter = Starter(database, policy)
    asked_for = _draft(report, starter, table)
    # What a policy leaves out is only offered, unless --table asks for it.
    added = {name: each for name, each in starter.layouts.items() if not policy or name == asked_for}
    checks = _Checks(report, database, policy or Policy(), named | added)
    checks.of_each_layout()
    checks.of_links()
    with_trash = checks.of_the_trash(is_a_draft=not policy)
    inventory = checks.of_other_tables(starter)
    starter.ask(report.findings, inventory)
    report.starter_policy, report.starter_is_whole = starter.text(with_trash=with_trash), not policy
    report.starter_is_partial = not starter.has_read_everything()
    report.findings += rights.for_reading(database, starter.unread, "the draft could not check its guesses")
    report.findings += rights.for_reading(database, starter.possible_chats, _CHATS_MAY_BE_UNLINKED)
    if policy:
        checks.of_the_policy()
        # Leaving one store out may be meant. Sweeping only empty tables beside a full one is not.
        for name in (each for each in starter.layouts if each != asked_for):
            message = _not_named(starter.layouts[name])
            report.add("warning" if checks.contexts else "problem", "not_named", message, name)


def _report_found(report: Report, database: Database, *, has_custom: bool) -> None:
    found = name_each(discovery.discover(database), ())
    report.found = {name: options.as_written for name, options in found.items()}
    if found:
        report.add("ok", "layouts", f"found {', '.join(found)}")
    elif not has_custom:
        with database.read() as connection:
            table = shlex.quote(next(iter(likely_tables(Tables(connection, None))), "NAME"))
        advice = f"check the URL or, for tables of your own, run `ebbtide doctor --table {table}`"
        report.add("warning", "layouts", f"found no framework's tables, and no data in ebbtide's: {advice}")


def _draft(report: Report, starter: Starter, table: str | None) -> str | None:
    """Returns the name of the section that --table asked for."""
    name = None
    with report.checking("draft"):
        if table:
            name, displaced = starter.draft(table)
            for kind in displaced:
                report.add("warning", "draft_or_preset", _USE_THE_PRESET.format(kind))
        else:
            starter.draft_chats()
    with report.checking("draft"):
        starter.link()
    return name


def _not_named(options: LayoutOptions) -> str:
    if isinstance(options, Custom):
        return (
            f"{options.table} has the same ids as a layout's contexts, and the policy does not name it, so "
            "a pin or a write there keeps nothing. Add the section below and give that layout `part_of`, "
            "or give it part_of = false"
        )
    return "these tables are not swept, or not all of them: the policy does not name them"


class _Checks:
    def __init__(
        self, report: Report, database: Database, policy: Policy, sections: Mapping[str, LayoutOptions]
    ) -> None:
        """`sections` has the policy's layouts, and the drafts that are checked with them."""
        self._report, self._database, self._policy, self._sections = report, database, policy, sections
        self._readable: dict[str, Layout] = {}
        # Layouts that the role cannot read are described from the catalog alone.
        self._described: dict[str, Layout] = {}
        self.contexts = 0

    def of_each_layout(self) -> None:
        report, database = self._report, self._database
        for name in self._sections:
            with report.checking("tables", name):
                layout = self._bind(name)
                layouts.check_tables(report, database, layout)
                report.findings += rights.for_triggers(database, layout)
                report.findings += suggestions.for_files_with_no_location(name, layout.options)
                self.contexts += layouts.check_rows(report, database, layout)
                layouts.check_memories(report, database, layout)
                space.check(report, database, layout)
                layouts.advise_indexes(report, database, layout, announces=bool(self._policy.webhook))
                self._readable[name] = layout

    def _bind(self, name: str) -> Layout:
        """Raises `CannotRead` with all the grants that the role lacks, so that one round is enough."""

        def bind(binder: Binder) -> Layout:
            claimed = self._policy.claims_unlabelled
            layout = binder.bind(name, self._sections[name], claimed=claimed, among=self._sections)
            self._described[name] = layout
            return layout

        if grants := rights.for_a_closed_schema(self._database, self._sections[name]):
            raise CannotRead(name, grants)
        try:
            return bind(Binder(self._database))
        except CannotRead:
            with suppress(LayoutMismatch):
                raise CannotRead(name, bind(Binder(self._database, must_read=False)).missing_grants) from None
            raise

    def of_links(self) -> None:
        with self._report.checking("part_of"):
            found = overlaps(self._database, {name: each.options for name, each in self._readable.items()})
            self._report.findings += [each.finding for each in found if each.is_plain]

    def of_the_trash(self, *, is_a_draft: bool) -> bool:
        """Checks that everything these layouts delete could be copied to the trash."""
        refused = {
            name: why
            for name, each in self._described.items()
            if (why := copy_plans.why_not(name, each.copy_plans))
        }
        for name, why in refused.items():
            if is_a_draft:
                self._report.add(
                    "warning", "trash", f"the starter policy leaves out keep_deleted: {why}", name
                )
            elif self._policy.uses_trash:
                self._report.add("problem", "trash", why, name)
        if (is_a_draft and not refused) or self._policy.uses_trash:
            for layout in self._described.values():
                self._report.findings += rights.for_the_trash(self._database, layout)
        return not refused

    def of_other_tables(self, starter: Starter) -> list[RelatedTable]:
        report, inventory = self._report, []
        with report.checking("inventory"):
            policy = self._policy.model_copy(update={"people": self._policy.people or starter.people})
            inventory = inventory_under(self._database, policy, list(self._described.values()))
            report.inventory = [related.InventoryRow.of(each) for each in inventory]
            # A preset knows its program's tables, so there a column's name alone raises no question.
            presets = {name for name, each in self._sections.items() if isinstance(each, Preset)}
            inventory = [each for each in inventory if each.confirmed or each.layout not in presets]
            # A store that the policy leaves out gets a whole section, and no advice to leave its tables.
            offered = {(o.schema_name, name) for o in starter.layouts.values() for name in o.table_names}
            others = [each for each in inventory if offered.isdisjoint([each.table, (None, each.label)])]
            report.findings += related.findings(others, self._described)
            unread = [each.table for each in inventory if "leave" in each.policy_lines and not each.readable]
            consequence = "every erasure is partial unless the policy says to `leave` them"
            report.findings += rights.for_reading(self._database, unread, consequence)
            if policy.people:
                report.findings += rights.for_people(self._database, policy.people)
        return inventory

    def of_the_policy(self) -> None:
        report, database, policy = self._report, self._database, self._policy
        swept = [layout for name, layout in self._readable.items() if name in policy.layouts]
        for change in layout_brake.decide(database, policy, swept).changes:
            report.add("problem", "policy", f"{change}: it is stopped until `ebbtide approve`")
        for window in sorted(policy.windows_set):
            if swept and all(layout.units and GOVERNS[window] not in layout.units for layout in swept):
                message = f"{window} applies to none of the layouts, and deletes nothing"
                report.add("warning", "windows", message)
        for layout in swept:
            if isinstance(section := policy.layouts[layout.name], Custom):
                with report.checking("tables", layout.name):
                    report.findings += suggestions.for_section(database, policy, layout.name, section)
        if (policy.tenants or policy.windows_from) and len(swept) == len(policy.layouts):
            self._of_tenants(swept)

    def _of_tenants(self, swept: Collection[Layout]) -> None:
        database, policy = self._database, self._policy
        known = {tenant for layout in swept for tenant in layout.tenants(database)}
        for tenant in [name for name in policy.tenants if name not in known][:_MOST_TENANTS_LISTED]:
            self._report.add("warning", "tenants", f"{tenant!r}: {never_seen(tenant, known)}")
        suspicions = Suspicions(database, policy, list(swept))
        problems = suspicions.about_names(windows_table.read(database, policy, None), sorted(known))
        self._report.findings += islice(problems, _MOST_TENANTS_LISTED)
