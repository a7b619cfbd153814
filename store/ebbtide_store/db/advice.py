"""The statements that ebbtide asks an operator to run on the application's tables. It never runs them."""

from abc import ABC, abstractmethod

from sqlalchemy import Connection, TableClause


class Advice(ABC):
    # Whether an index on a tenant that is cut out of another value could serve ebbtide's queries.
    indexes_derived_tenants: bool

    @abstractmethod
    def create_index(self, table: TableClause, key: str, name: str, *, any_name: bool) -> str:
        """Makes an index on `key`, which is SQL. With `any_name`, the database may choose another name."""

    @abstractmethod
    def is_valid_index(self, connection: Connection, table: TableClause, name: str) -> bool | None:
        """Whether the table's index of this name can be used, or None if there is no such index."""

    @abstractmethod
    def rebuild_index(self, table: TableClause, name: str) -> str:
        """Mends an index that is not valid."""

    @abstractmethod
    def add_time_column(self, table: TableClause, column: str) -> list[str]:
        """Adds a column that dates each row of a table: those that are there, and each new one."""
