"""The commands: parse, call, print. They import the library lazily, so that help is fast."""
