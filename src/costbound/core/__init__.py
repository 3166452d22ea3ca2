"""Errors, validation, names, formatting, limits, threads and storage.

`costbound --help` imports errors, filesystem, formatting, limits and validation, so those
modules import NumPy and large standard library modules lazily, or not at all.
"""
