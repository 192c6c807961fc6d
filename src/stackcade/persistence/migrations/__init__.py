"""Migrations of models that were saved by earlier versions of stackcade or scikit-learn."""
