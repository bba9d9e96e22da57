"""Is federating worth it? The federation beside the pooled data and each site alone."""
