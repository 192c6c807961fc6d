"""The papers' claims: their definitions, estimates, published values and decision rules."""
