"""The seeding methods, Lloyd's algorithm and the elbow curve, a page each."""
