"""Small utilities that know nothing of steering."""
