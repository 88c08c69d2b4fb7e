"""The manual's commands, recipes and tables, against the real programs."""
