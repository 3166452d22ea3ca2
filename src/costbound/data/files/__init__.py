"""Readers and writers for table files. Only the cost file modules interpret column names."""
