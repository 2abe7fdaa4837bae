"""Offline HTML pages: templates, styles and the scripts that draw on them."""
