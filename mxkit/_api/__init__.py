"""The public functions. `mxkit` exports them, and docs/python.md describes them."""
