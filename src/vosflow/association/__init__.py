"""From candidate masks to one mask for each object and frame. Nothing here runs a network."""
