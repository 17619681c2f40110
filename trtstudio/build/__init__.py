"""From a model and settings to a proven, published build."""
