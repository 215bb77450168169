"""What `outlines-structured mlx-server` adds to the server of mlx-lm. Importing it changes nothing."""
