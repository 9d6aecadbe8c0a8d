"""The fast routes. Each gives an algorithm a structure's arrays, and makes points of its answers.

`stack.py` has the form that they share. `solvers/solve.py` puts them in order and judges them.
"""
