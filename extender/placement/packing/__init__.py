"""The measure of GPU fragmentation behind the packing score."""
