"""The audit log, and the report on it."""
