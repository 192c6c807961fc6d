"""Hardware-specific implementations of `stackcade.svm.solver.interfaces`."""
