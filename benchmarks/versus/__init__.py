"""runreg beside Inspect AI, MLflow and the floor.

The `with_` modules do the same jobs under the same names, each call in a fresh process of that tool's Python. Their
clocks leave out imports, the making of the text and the creation of an empty store.
"""

FETCHES = 50
