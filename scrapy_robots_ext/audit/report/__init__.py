"""Reads audit logs, and shows what they prove as text, JSON or a page."""
