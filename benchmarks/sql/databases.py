"""Load a polars frame into a temporary table, and run an exported query on it."""

import io
import os
import sqlite3

import duckdb
import polars as pl
import psycopg

POSTGRES_VARIABLE = "COSTBOUND_TEST_POSTGRES"
ENGINES = ("sqlite", "duckdb", "postgres")
_SQL_TYPES = frozendict(
    {
        pl.Float64: "DOUBLE PRECISION",
        pl.Float32: "REAL",
        pl.Int64: "BIGINT",
        pl.Boolean: "BOOLEAN",
        pl.String: "TEXT",
    }
)


def quote_identifier(name: str) -> str:
    escaped_name = name.replace('"', '""')
    return f'"{escaped_name}"'


class Database:
    """A connection. PostgreSQL's address is in the environment variable `POSTGRES_VARIABLE`."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        if dialect == "sqlite":
            self.connection = sqlite3.connect(":memory:")
        elif dialect == "duckdb":
            self.connection = duckdb.connect(config={"threads": 1})
        else:
            self.connection = psycopg.connect(os.environ[POSTGRES_VARIABLE], autocommit=True)

    def close(self) -> None:
        self.connection.close()

    def load_frame(self, frame: pl.DataFrame, table: str = "scores") -> None:
        """Replace `table` by the frame's rows, after a column `row_index`."""
        frame = frame.select(pl.int_range(pl.len()).alias("row_index"), pl.all())
        table = quote_identifier(table)
        columns = [
            f"{quote_identifier(name)} {_SQL_TYPES[dtype]}" for name, dtype in frame.schema.items()
        ]
        qualifier = "pg_temp." if self.dialect == "postgres" else ""
        self.connection.execute(f"DROP TABLE IF EXISTS {qualifier}{table}")
        self.connection.execute(f"CREATE TEMPORARY TABLE {table} ({', '.join(columns)})")
        if self.dialect == "sqlite":
            placeholders = ", ".join("?" * frame.width)
            statement = f"INSERT INTO {table} VALUES ({placeholders})"
            self.connection.executemany(statement, frame.iter_rows())
        elif self.dialect == "duckdb":
            self.connection.register("source_frame", frame.to_arrow())
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM source_frame")
        else:
            buffer = io.BytesIO()
            frame.write_csv(buffer, include_header=False)
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
                copy.write(buffer.getvalue())

    def fetch_actions(self, query: str) -> list[str | None]:
        """Return the query's actions, in the order of the loaded frame."""
        statement = f"SELECT action FROM ({query}) AS decisions ORDER BY row_index"
        return [action for (action,) in self.connection.execute(statement).fetchall()]
