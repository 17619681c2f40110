"""Finds option values in text, without running any of it."""
