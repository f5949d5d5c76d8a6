"""NumPy's functions and ufuncs on lazy arrays. Importing a module registers its own.

Each implementation names its parameters as NumPy does, in NumPy's order. A keyword that it
does not name is refused.
"""

from insitu._functions import elementwise, linalg, reductions, shapes

__all__ = ["elementwise", "linalg", "reductions", "shapes"]
