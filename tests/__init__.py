"""A regular package, so that a stray installed package named `tests` cannot shadow it."""
