"""What runs on an NVIDIA card outside PyTorch: our own kernels, and the card's decoders."""
