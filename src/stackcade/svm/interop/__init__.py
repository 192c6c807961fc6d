"""Conversion of fitted SVMs to and from scikit-learn estimators and LIBSVM's files."""
