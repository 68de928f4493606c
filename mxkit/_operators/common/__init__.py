"""The base class of operators, and the code that several of them use."""
