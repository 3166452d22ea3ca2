"""Run time and memory use on simulated data, with input validation enabled."""
