"""A quantiser's result that is given as the floats that it decodes to."""
