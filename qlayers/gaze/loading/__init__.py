"""From folders, manifests and data in memory to a data set of trials, through the cache."""
