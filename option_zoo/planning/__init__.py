"""Measuring what each option does, and working out policies from that. Nothing here uses torch."""
