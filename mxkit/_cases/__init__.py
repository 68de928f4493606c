"""Cases as directories of files, whatever their operator."""
