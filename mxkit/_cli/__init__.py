"""The command line. It turns words into calls, and uses only what `mxkit` exports."""
