"""The figures, from items whose truth and findings are in the same terms."""
