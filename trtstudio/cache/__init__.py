"""The files that the provider writes: their names, contents and worth."""
