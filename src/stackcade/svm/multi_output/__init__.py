"""SVMs with several independent outputs, which share kernel values and support vectors."""
