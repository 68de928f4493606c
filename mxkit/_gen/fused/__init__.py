"""An operator from outside: a reference function, whose result a block quantiser may take on."""
