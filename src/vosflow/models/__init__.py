"""Networks in torch, their weights, and the device that runs them."""
