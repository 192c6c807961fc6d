"""The article that opens the study's report. `outline.build_article` assembles it."""
