"""Writes a transaction's steps as PL/pgSQL: the loop that the server runs, and the text that people read."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BindParameter, ClauseElement
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.sql.compiler import SQLCompiler

from .step import REFUSAL, Step

# Raised to roll back a unit that a step has refused.
UNDO = "EB000"


class Script:
    """The steps as PL/pgSQL, and the variables that they use."""

    def __init__(self, steps: Sequence[Step], dialect: sa.Dialect) -> None:
        self._dialect = dialect
        self.variables: dict[str, BindParameter[Any]] = {}
        # For each step, its statements.
        self.statements = [self._statements(step) for step in steps]

    def type_of(self, name: str) -> str:
        return self.variables[name].type.compile(self._dialect)

    def _statements(self, step: Step) -> list[str]:
        statement = step.statement
        assert isinstance(statement, ClauseElement)
        into = ", ".join(map(self._text, step.into))
        if not isinstance(statement, sa.Select):
            statements = [f"{self._text(statement)} INTO {into}" if into else self._text(statement)]
        elif not statement.get_final_froms():
            # PL/pgSQL evaluates an assignment by itself, which is much quicker than starting a query.
            (value,) = statement.selected_columns
            statements = [f"{into or 'ebbtide_ignored'} := {self._text(value)}"]
        elif into:
            statements = [f"{self._text(statement)} INTO {into}"]
        elif (text := self._text(statement)).startswith("SELECT"):
            statements = [f"PERFORM{text.removeprefix('SELECT')}"]
        else:
            statements = [f"PERFORM FROM ({text}) AS ebbtide_rows"]
        if step.rows_into is not None:
            statements.append(f"GET DIAGNOSTICS {self._text(step.rows_into)} = ROW_COUNT")
        if any(each is REFUSAL for each in step.into):
            statements.append(f"IF {REFUSAL.key} IS NOT NULL THEN RAISE SQLSTATE '{UNDO}'; END IF")
        if step.only_if is not None:
            return [f"IF {self._text(step.only_if)} > 0 THEN {'; '.join(statements)}; END IF"]
        return statements

    def _text(self, element: ClauseElement) -> str:
        return str(_Compiler(self._dialect, element, self.variables))


class NamingVariables(SQLCompiler):
    """Writes each variable as its name, and a layout's own constants as literals."""

    def __init__(
        self, dialect: sa.Dialect, element: ClauseElement, variables: dict[str, BindParameter[Any]]
    ) -> None:
        self._variables = variables
        super().__init__(dialect, element)

    def visit_bindparam(self, bindparam: BindParameter[Any], *_: Any, **options: Any) -> str:
        if bindparam.key.startswith("ebbtide_"):
            self._variables.setdefault(bindparam.key, bindparam)
            return bindparam.key
        options["literal_binds"] = True
        return str(super().visit_bindparam(bindparam, **options))  # type: ignore[no-untyped-call]


class _Compiler(NamingVariables, PGCompiler):
    pass
