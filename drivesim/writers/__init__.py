"""Rendered drives in other tools' formats."""
