"""Check functions, each of which yields the `ClaimTest`s of one kind of claim.

config/claims.yaml refers to the functions by name and passes their parameters by keyword, so both
are part of the configuration format.
"""

from stackcade.study.checks import elm, svm

__all__ = ["elm", "svm"]
