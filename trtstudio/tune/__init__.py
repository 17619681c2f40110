"""Accuracy and speed: measures builds, compares them, and searches for the fastest."""
