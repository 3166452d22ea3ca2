"""The public functions and result classes: validate options, call downward, build a result."""
