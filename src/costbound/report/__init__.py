"""Self-contained HTML reports and their charts, built from the summaries in a result."""
