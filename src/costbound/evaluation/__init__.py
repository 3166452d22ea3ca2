"""Metrics, sampling designs and confidence bounds."""
