"""N-dimensional arrays, in memory or stored: some axes are the rows, and the others hold the features."""
