"""How each operator gets its inputs: from files, from other cases, or generated."""
