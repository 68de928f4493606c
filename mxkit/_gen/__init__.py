"""Finding an operator by name, a plugin's included, and making and opening its cases."""
