"""An eval's settings: how each is declared, checked, and read from a file."""
