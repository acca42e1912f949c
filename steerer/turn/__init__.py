"""The turn: its steps, the drivers that carry them out, and the filters on the way out."""
