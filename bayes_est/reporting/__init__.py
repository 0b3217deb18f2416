"""Sections, plots and templates of the self-contained HTML reports."""
