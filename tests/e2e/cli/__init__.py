"""The spectra command."""
