"""Results that the tasks of a read write: labels in each format, and converted data."""
