"""The option table, and the settings and rules built on it."""
