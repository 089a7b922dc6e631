"""Plumbing that knows nothing of channels or reports."""
