"""What several families have in common: preparing images, tokens, and the weights of timm."""
