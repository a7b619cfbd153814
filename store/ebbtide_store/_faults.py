"""What a database error means, in words that hold none of the data it was about."""

import re
from dataclasses import dataclass

import psycopg
from sqlalchemy.exc import DBAPIError

from ._errors import ReadOnlyStore, StoreUnavailable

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


@dataclass(frozen=True)
class Fault:
    code: str
    message: str = ""
    constraint: str | None = None
    stack: str | None = None

    @classmethod
    def of(cls, error: DBAPIError) -> "Fault":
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
        if self.code.startswith(_READ_ONLY):
            return ReadOnlyStore(
                f"{database} refused: {self}. Connect to the primary, as a role that has this privilege."
            )
        return StoreUnavailable(f"cannot use the database {database}: {self}")
