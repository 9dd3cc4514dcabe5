"""k-means for a large k or a large sample, in steps that each run as one task for every shard of the sample."""
