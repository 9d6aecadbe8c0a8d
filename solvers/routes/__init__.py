"""The ways to solve a primal, behind one interface."""
