"""For each kind of read: how one block becomes a summary, and how summaries merge."""
