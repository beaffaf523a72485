"""The card's own decoders of JPEGs and of video."""
