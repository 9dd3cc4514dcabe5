"""Tables: named columns, of which some are the features and others are ids, weights or filters."""
