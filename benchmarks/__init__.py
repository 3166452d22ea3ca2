"""Benchmarks of costbound against baselines. Run ``python -m benchmarks --help``."""
