"""Pure functions from a board to the lines of each screen."""
