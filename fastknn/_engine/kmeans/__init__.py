"""k-means: the points, seeding, Lloyd's steps and the local search beyond them."""
