"""The two ways in which a role can keep triggers from firing during part of a transaction.

`session_replication_role` takes no lock, but needs a privilege, and turns off the checks of foreign keys
too. A table's owner can disable its triggers instead, which keeps other writers waiting until the commit.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Executable, func, select
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.copies import Definition

from .introspection import FAMILIES, as_json

CURE = "let this role overrule triggers: GRANT SET ON PARAMETER session_replication_role TO it"

_SETTING = "session_replication_role"
_ENABLED = sa.text(f"""{FAMILIES}
    SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', CAST(member AS regclass), kind, name) AS disabling,
           format('ALTER TABLE ONLY %s ENABLE %s %s %I', CAST(member AS regclass),
                  CASE enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, kind, name) AS enabling,
           enabled = 'O' AS ordinary, pg_has_role(relowner, 'USAGE') AS owned, source
    FROM family JOIN pg_class ON pg_class.oid = member JOIN (
        SELECT tgrelid, 'TRIGGER', tgname, tgenabled, pg_get_triggerdef(pg_trigger.oid) || prosrc
        FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE NOT starts_with(proname, 'RI_FKey_') AND proname <> 'unique_key_recheck'
        UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled, pg_get_ruledef(oid) FROM pg_rewrite
    ) AS fired (relation, kind, name, enabled, source) ON relation = member AND enabled <> 'D'
    ORDER BY member, name
""")
# A trigger checks such a constraint, so the setting would turn that off too.
_HAS_DEFERRABLE_UNIQUE = sa.text(f"""{FAMILIES}
    SELECT EXISTS (
        SELECT FROM family JOIN pg_constraint ON conrelid = member
        WHERE contype IN ('p', 'u', 'x') AND condeferrable)
""")
_FIRE_DEFERRED = sa.text("SET CONSTRAINTS ALL IMMEDIATE")


class Muting(NamedTuple):
    before: Sequence[Executable]
    after: Sequence[Executable]
    # True for the owner's way. With the other, foreign keys are not checked.
    locks_tables: bool


def find(
    connection: Connection, tables: Collection[Definition], naming: Collection[str] = ()
) -> Muting | None:
    """A way that this role has. With `naming`, only the triggers that mention such a column need be muted."""
    names = {"ebbtide_tables": as_json((table.schema, table.name) for table in tables)}
    triggers = connection.execute(_ENABLED, names).all()
    setting_is_enough = all(each.ordinary for each in triggers)
    if setting_is_enough and not connection.scalar(_HAS_DEFERRABLE_UNIQUE, names) and _may_set(connection):
        usual = connection.scalar(select(func.current_setting(_SETTING)))
        return Muting([_set("replica")], [_set(str(usual))], locks_tables=False)
    if naming:
        triggers = [each for each in triggers if any(name.lower() in each.source.lower() for name in naming)]
    if not (triggers and all(each.owned for each in triggers)):
        return None
    # A table cannot be altered while one of its triggers waits for the commit.
    return Muting(
        [_FIRE_DEFERRED, *(_verbatim(each.disabling) for each in triggers)],
        [_verbatim(each.enabling) for each in triggers],
        locks_tables=True,
    )


def _may_set(connection: Connection) -> bool:
    """Hosted servers grant this in ways of their own, so only trying tells."""
    connection.exec_driver_sql("SAVEPOINT ebbtide_may_set")
    try:
        connection.execute(_set("replica"))
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
        return False
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("ROLLBACK TO ebbtide_may_set")
    return True


def _set(role: str) -> Executable:
    return select(func.set_config(_SETTING, role, sa.true()))


def _verbatim(statement: str) -> sa.TextClause:
    return sa.text(statement.replace(":", r"\:"))
