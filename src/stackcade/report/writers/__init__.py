"""Writers for the output formats of a page: HTML, Markdown, PDF and the project's README."""
