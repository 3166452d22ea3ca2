"""Translate a decision rule into one SQL query (docs/sql.md)."""
