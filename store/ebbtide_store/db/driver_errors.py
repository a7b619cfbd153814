"""What a database error means, in words that hold none of the data it was about."""

import re
from dataclasses import dataclass

import psycopg
from sqlalchemy.exc import DBAPIError

from ebbtide_store.errors import ReadOnlyStore, StoreUnavailable

# A lock that was not free in time, and a deadlock. Neither is the fault of what was being deleted.
LOCK_CODES = ("55P03", "40P01")
_LOCKED = (*LOCK_CODES, "SQLITE_BUSY", "SQLITE_LOCKED")
_FOREIGN_KEY = ("23503", "23001", "SQLITE_CONSTRAINT_FOREIGNKEY")
_READ_ONLY = ("25006", "42501", "SQLITE_READONLY")
# Not one row's doing, whatever was running: the connection, the disk, the server's state.
_SERVER = ("08", "25P03", "53", "57P", "58")
# Nor are these, unless a trigger met them: the role, the schema, the file.
_GENERAL = (
    *_SERVER,
    *_READ_ONLY,
    *("28", "3D", "3F", "42"),
    *("SQLITE_CANTOPEN", "SQLITE_CORRUPT", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_NOTADB", "SQLITE_PERM"),
)
_TIMED_OUT = "57014"
# What to do about an error, by the start of its code.
_CURES = {
    **dict.fromkeys(_FOREIGN_KEY, "a row elsewhere refers to it: `ebbtide doctor` names the key"),
    "23502": "a key sets a NOT NULL column to NULL: change that key's ON DELETE",
    "23": "a trigger or a key makes a change that the table refuses: look at that constraint",
    "22": "a value does not fit its type: look at the triggers on these tables",
    "28": "check the user and password in the URL",
    "3D": "check the database's name in the URL",
    "3F": "GRANT USAGE, CREATE ON SCHEMA public to this role, or name another schema in its search_path",
    "40001": "it clashed with another transaction, and is tried again",
    "53100": "free some disk space",
    "53300": "raise max_connections, or run fewer replicas",
    "55000": "if the table is in a publication, give it a primary key or REPLICA IDENTITY FULL",
    _TIMED_OUT: "`ebbtide doctor` prints the indexes that are missing",
    "P0": "the application's own trigger refuses: let it allow this role to delete",
    "SQLITE_CONSTRAINT_TRIGGER": "a trigger or an ON DELETE RESTRICT key of the application's refuses",
    "SQLITE_CORRUPT": "run PRAGMA integrity_check, or restore a backup",
    "SQLITE_FULL": "free some disk space",
    "XX": "the database reports damage: look in its own log",
}
_DENIED = re.compile(r"permission denied for (schema|table|sequence) (.+)")
_PRIVILEGES = {"schema": "USAGE, CREATE", "sequence": "USAGE", "table": "SELECT, INSERT, UPDATE, DELETE"}


@dataclass(frozen=True)
class DriverError:
    code: str
    message: str = ""
    constraint: str | None = None
    stack: str | None = None

    @classmethod
    def of(cls, error: DBAPIError) -> "DriverError":
        cause = error.orig
        if not isinstance(cause, psycopg.Error):
            return cls(getattr(cause, "sqlite_errorname", "SQLITE_ERROR"), str(cause))
        lost = error.connection_invalidated or isinstance(cause, psycopg.OperationalError)
        message = cause.diag.message_primary or str(cause).partition("\n")[0]
        code = cause.sqlstate or ("08000" if lost else "22000")
        return cls(code, message, cause.diag.constraint_name, cause.diag.context)

    @property
    def locked(self) -> bool:
        return self.code.startswith(_LOCKED)

    @property
    def foreign_key(self) -> bool:
        # SQLite reports a key with ON DELETE RESTRICT as if a trigger had failed.
        return self.code in _FOREIGN_KEY or self.message == "FOREIGN KEY constraint failed"

    @property
    def timed_out(self) -> bool:
        return self.code == _TIMED_OUT

    @property
    def refused_by_trigger(self) -> bool:
        return self._raised or (self.code == "SQLITE_CONSTRAINT_TRIGGER" and not self.foreign_key)

    @property
    def general(self) -> bool:
        return self.code.startswith(_SERVER if self._function else _GENERAL) and not self._raised

    @property
    def _raised(self) -> bool:
        return (self.stack or "").partition("\n")[0].endswith(" at RAISE")

    @property
    def _function(self) -> str | None:
        found = re.search(r"^PL/pgSQL function (\S+\(\)) line \d+ at ", self.stack or "", re.MULTILINE)
        return found[1] if found else None

    def __str__(self) -> str:
        cure = next((text for code, text in _CURES.items() if self.code.startswith(code)), None)
        if self._function and self.code == "42501" and not self._raised:
            cure = "grant this role what the trigger needs, as `ebbtide doctor` suggests"
        return f"{self._cause}: {cure}" if cure else self._cause

    @property
    def _cause(self) -> str:
        # A trigger's or a cast's message can quote the row, so those are named and not repeated.
        plain = self.general or self.locked or self.timed_out or self.code == "SQLITE_ERROR"
        if plain and self.message and not self._raised:
            return self.message
        try:
            name = f"{psycopg.errors.lookup(self.code).__name__} (SQLSTATE {self.code})"
        except KeyError:
            name = self.code
        if self._function:
            return f"{name} from the trigger function {self._function}"
        return f"{name} on the constraint {self.constraint}" if self.constraint else name

    def as_error(self, database: str) -> StoreUnavailable:
        if denied := _DENIED.fullmatch(self._cause):
            kind, name = denied.groups()
            # A schema's refusal does not say which of its two privileges is missing.
            note = " CREATE is needed only where ebbtide keeps its own tables." if kind == "schema" else ""
            grant = f'GRANT {_PRIVILEGES[kind]} ON {kind.upper()} "{name}"'
            return ReadOnlyStore(f"{database} refused: {self}. {grant} to this role.{note}")
        if self.code.startswith(_READ_ONLY):
            return ReadOnlyStore(
                f"{database} refused: {self}. Connect to the primary, as a role that has this privilege."
            )
        return StoreUnavailable(f"cannot use the database {database}: {self}")
