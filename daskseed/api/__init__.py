"""The public functions and classes: they check their arguments, and the methods compute."""
