"""Pure decisions that several components must make alike."""
