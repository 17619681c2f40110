"""Settings and builds as code or configuration, and settings back from those."""
