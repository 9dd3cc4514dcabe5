"""The only code that runs graphs: map and tree-reduce, gathering rows, progress and cancelling."""
