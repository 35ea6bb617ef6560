"""The controller manager. Each loop is a pure `plan` and a thin shell, in a file of its own."""
