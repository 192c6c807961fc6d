"""Matrix products, ridge regression and generalized cross-validation for the ELMs."""
