"""Tables, figures and pages, computed as pure functions of the results."""
