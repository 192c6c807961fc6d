"""The cascade SVM, and its early-stopped variant that votes, with KNN as a fallback."""
