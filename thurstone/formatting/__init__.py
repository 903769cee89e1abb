"""Typed summaries of results, and their JSON, text and HTML formatters."""
