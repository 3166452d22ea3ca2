"""Check that exported queries agree with `Policy.decide` on real databases."""
