"""Running a network, and turning its outputs into scores, boxes and masks."""
