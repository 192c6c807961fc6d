"""The appendix sections of the study's report, as generators of page elements."""
