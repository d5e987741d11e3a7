"""The SQLite file of a results folder. Any number of processes may read it and add to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.records import RECORDS, SAVED_AT, WHOLE
from taiqu.core.tables import DATE, NUMBER, TEXT, Tables

RECORDS_FILE = "records.sqlite"
SCHEMA_VERSION = 1
APPLICATION_ID = int.from_bytes(b"TAIQ")
WAIT_S = 30  # For another process's transaction.
SQL_TYPES = {TEXT: "TEXT", NUMBER: "REAL", WHOLE: "INTEGER", pl.Binary(): "BLOB"}
STORED_AS: dict[pl.DataType, pl.DataType] = {DATE: TEXT}


@dataclass(frozen=True)
class Records:
    """The tables of `core.records`. The file is made when the first rows are added."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / RECORDS_FILE

    def read(self, table: str, case: str | None = None) -> pl.DataFrame:
        """A table's rows, or one case's, in the order in which they were added."""
        schema = {**RECORDS[table], SAVED_AT: TEXT}
        rows = []
        if self.path.exists():
            where, values = ("", ()) if case is None else ('WHERE "case" = ?', (case,))
            with self._transaction("DEFERRED") as connection:
                if self._has_tables(connection):
                    query = f"SELECT {_quoted(*schema)} FROM {table} {where} ORDER BY rowid"
                    rows = connection.execute(query, values).fetchall()
        stored = {name: STORED_AS.get(kind, kind) for name, kind in schema.items()}
        return pl.DataFrame(rows, stored, orient="row").select(
            pl.col(name).str.to_date("%F") if kind == DATE else pl.col(name).cast(kind)
            for name, kind in schema.items()
        )

    def append(self, tables: Tables) -> None:
        """Add all of these rows or, if anything fails, none."""
        if not any(map(len, tables.values())):
            return
        saved_at = datetime.now(UTC).isoformat()
        with self._transaction("IMMEDIATE") as connection:
            if not self._has_tables(connection):
                _create_tables(connection)
            for table, frame in tables.items():
                rows = frame.select(
                    pl.col(name).cast(STORED_AS.get(kind, kind))
                    for name, kind in RECORDS[table].items()
                ).with_columns(pl.lit(saved_at).alias(SAVED_AT))
                marks = ", ".join("?" * rows.width)
                insert = f"INSERT INTO {table} ({_quoted(*rows.columns)}) VALUES ({marks})"
                connection.executemany(insert, rows.iter_rows())

    def set_aside(self) -> Path:
        """Give the file another name, so that the folder starts with no records."""
        spares = (self.path.with_stem(f"{self.path.stem}-{n}") for n in count(1))
        self.read("case_runs")  # Rolls back a transaction that a kill left unfinished.
        return self.path.rename(next(spare for spare in spares if not spare.exists()))

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        """With SQLite's rollback journal, which unlike its write-ahead log works on shares."""
        try:
            with closing(sqlite3.connect(self.path, WAIT_S, isolation_level=None)) as connection:
                connection.execute(f"BEGIN {kind}")
                yield connection
                connection.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise InputError(Message("cases.unusable", file=self.path, cause=error)) from error
        except sqlite3.DatabaseError as error:
            raise InputError(Message("cases.damaged", file=self.path, cause=error)) from error

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        """False for an empty file. Refuses another program's file, and a later release's."""
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return False
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise InputError(Message("fleet.not_ours", file=self.path))
        if connection.execute("PRAGMA user_version").fetchone()[0] > SCHEMA_VERSION:
            raise InputError(Message("cases.newer_records", file=self.path))
        return True


def _create_tables(connection: sqlite3.Connection) -> None:
    for table, schema in RECORDS.items():
        columns = (f'"{n}" {SQL_TYPES[STORED_AS.get(kind, kind)]}' for n, kind in schema.items())
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)}, {SAVED_AT} TEXT)")
        for action in ("UPDATE", "DELETE"):
            connection.execute(
                f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'records are only added to'); END"
            )
    connection.execute('CREATE INDEX cases_by_id ON cases ("case")')
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _quoted(*names: str) -> str:
    return ", ".join(f'"{name}"' for name in names)
