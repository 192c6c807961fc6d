"""Formats results, and writes them into the pages and figures of docs/."""
