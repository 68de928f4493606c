"""Work on whole models: `audit`, `survey` and `export`."""
