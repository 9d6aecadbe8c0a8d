"""What a formulation is written in: base classes, subproblems, parameters, rules and duals."""
