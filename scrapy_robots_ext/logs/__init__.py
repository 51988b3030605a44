"""Tells of each decision: in the stats, the log, signals and the audit log."""
