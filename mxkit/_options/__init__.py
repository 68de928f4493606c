"""Options: how users name golden's choices, on the command line, in Python and in a case."""
