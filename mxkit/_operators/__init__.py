"""The built-in operators, one in each module or package. `common` has what they share."""
