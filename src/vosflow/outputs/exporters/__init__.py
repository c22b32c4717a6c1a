"""One module for each format of `outputs.exports`. `registry` maps their names to them."""
