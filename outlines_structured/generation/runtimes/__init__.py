"""What differs between transformers and mlx-lm."""
