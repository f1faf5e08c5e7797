"""Each pass as a PyTorch operator, with its derivative and its rule for vmap."""
