"""Box2Seg back ends."""
