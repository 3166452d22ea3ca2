"""Decision cost and certificate tightness, against baselines on public data sets."""
