"""Predicts, decodes and audits cache files. The window, the command line and the API share these."""
