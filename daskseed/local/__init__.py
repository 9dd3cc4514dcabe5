"""What runs on the driver, over a sample: chains, rejection and weighted k-means."""
