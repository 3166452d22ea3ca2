"""Fixtures for the report tests."""

import pytest


@pytest.fixture
def render_html(tmp_path):
    def write_and_read_report(result, **keywords):
        result.report(tmp_path / "report.html", **keywords)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write_and_read_report
