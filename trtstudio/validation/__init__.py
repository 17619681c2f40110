"""Samples, generated inputs, and the comparison of an engine's outputs with the CPU's."""
